// The page in a browser. Starting one is costly, so all parts share it.
#include <csignal>

#include "tests/e2e/live/browser.hpp"

namespace live_test {
namespace {

constexpr const char* kOverflows = "document.documentElement.scrollWidth > innerWidth";

// Of any text that is shown, against the first solid colour behind it and the bars.
constexpr const char* kLeastContrast = R"((() => {
  const light = (text) => text.match(/[\d.]+/g).slice(0, 3).map((part) => part / 255)
    .map((part) => (part < 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4))
    .reduce((sum, part, index) => sum + part * [0.2126, 0.7152, 0.0722][index], 0.05);
  const behind = (each) => {
    const { backgroundColor: colour, backgroundImage: bar } = getComputedStyle(each);
    return bar !== 'none' ? bar : colour.startsWith('rgba') ? behind(each.parentElement) : colour;
  };
  const texts = $$('body *').filter((each) => each.offsetParent && each.firstChild?.nodeType === Node.TEXT_NODE);
  return Math.min(...texts.map((each) => {
    const ratio = light(getComputedStyle(each).color) / light(behind(each));
    return getComputedStyle(each).opacity < 1 ? 0 : Math.max(ratio, 1 / ratio);
  }));
})())";

std::string with_id(const std::string& id) { return "//*[@id='" + id + "']"; }

void check_a_live_capture(const support::TempDir& dir, const Browser& browser) {
  const std::string hostile(kHostileShown);
  Recorder recorder(dir, true);
  Listener listener(dir);
  browser.open(listener.url("/"));
  browser.expect("#state, #total", "|Live|Waiting for samples");
  const std::string layout =
      "$$('#plots, #flame, #functions').map((each) => each.getBoundingClientRect().top)";
  const json first_layout = browser.run(layout);
  listener.child.feed(recorder.wait(10)
                          .sample(Recorder::store, 6)
                          .sample(Recorder::parse, 3)
                          .sample(Recorder::hostile, 1)
                          .sample(Recorder::parse, 2, Recorder::faults)
                          .take());
  browser.expect("#functions td", "|store|app|60.0%|6|parse|app|30.0%|3|" + hostile + "|app|10.0%|1|");
  browser.expect("#flame div", "|all|app|main|");
  CHECK(browser.texts_of("main script, main img") == "|");

  INFO("the keyboard reaches, reads, zooms and unzooms frames");
  browser.run("$('#get-pprof').focus()");
  if (!browser.holds("$('#unit').hidden")) browser.press({kTab});
  browser.press({kTab, kDown, kDown, kDown});
  browser.expect("#frame", "|60.0%, 6 samples: store in app|");
  browser.press({kEnter});
  browser.expect("#flame div", "|all|app|main|store|");
  browser.type(with_id("search"), "STO");
  browser.expect("#matched, .match, td.name", "|100.0% of the view matches.|store|store|");
  browser.run("$('#flame [tabindex=\"0\"]').focus()");
  browser.press({kEscape});
  browser.expect("#matched", "|60.0% of the view");
  browser.open(listener.url("/#sort=Function"));
  browser.expect("td.name", "|parse|store|");

  INFO("a touch that scrolls does not zoom");
  browser.drag("touch", "flame", {0.9, 0.27}, {0.9, 0.7});
  CHECK(browser.holds("$('#unzoom').hidden"));

  INFO("a selection lasts while its row moves, and nothing jumps");
  browser.open(listener.url("/#"));
  browser.expect("td.name", "|store|parse|");
  browser.run("getSelection().selectAllChildren($$('#functions .symbol')[1])");
  listener.child.feed(recorder.wait(2).sample(Recorder::parse, 10).take());
  browser.expect("td.name", "|parse|store|");
  CHECK(browser.run("getSelection().toString().trim()") == "parse");
  CHECK(browser.run(layout) == first_layout);

  INFO("a zoomed function that leaves is explained, and a quiet event stays chosen");
  browser.click("//*[@id='flame']/div[.='parse']");
  listener.child.feed(recorder.wait(10).sample(Recorder::rebalance, 5).sample(Recorder::store, 10).take());
  browser.expect("#flame-note", "parse has no samples here, so this shows main.");
  browser.click("//option[.='faults']");
  browser.expect("#total", "faults: no samples");
  listener.child.feed(recorder.sample(Recorder::store, 4, Recorder::faults).take());
  browser.expect("#total", "faults: 4 samples");
  browser.click("//option[.='cycles']");

  INFO("a method's name shows, even in a narrow window");
  browser.resize(400);
  browser.expect("#flame div", "rebalance|");
  CHECK(browser.holds("$$('.symbol > span')[0].offsetWidth + 60 < $('#functions .symbol').offsetWidth"));
  CHECK_FALSE(browser.holds(kOverflows));
  browser.resize(1280);

  INFO("a range of what it has stored can be chosen while it runs");
  browser.type(with_id("time"), std::string("0,11") + kEnter);
  browser.expect("#total", "cycles: 10 samples");
  browser.back();
  CHECK(listener.child.finish().status == 0);
  browser.expect("#state, #total", "|Capture ended|cycles: 35 samples, whole capture|");
  const std::string console = browser.console();
  CHECK_FALSE(contains(console, "Uncaught"));
  CHECK_FALSE(contains(console, "Security Policy"));
}

void check_spe(const support::TempDir& dir, const Browser& browser) {
  Listener listener(dir);
  listener.child.feed(demo_recording(dir, "spe"));
  browser.open(listener.url("/#scope=whole&sort=LLCmiss"));
  browser.expect("#functions th", "|LLCmiss|");
  browser.expect("#functions .unsure", "~");
  const std::string marks =
      "$$('#functions tbody tr').map((row) => "
      "row.cells[$('[aria-sort=descending]').cellIndex].textContent[0])"
      ".join('').replace(/\\d/g, '0')";
  CHECK_THAT(browser.run(marks).get<std::string>(), Catch::Matchers::Matches("0+~+-*"));
  browser.run("$('#find-sharing').click()");
  browser.expect("#sharing", "ache line");

  browser.devtools("Emulation.setEmulatedMedia",
                   {{"features", json::array({{{"name", "prefers-color-scheme"}, {"value", "dark"}}})}});
  browser.click("//*[@id='flame']/div[.='kvserver']");
  CHECK(browser.run(kLeastContrast).get<double>() >= 4.5);
  browser.devtools("Emulation.setEmulatedMedia", {{"features", json::array()}});
  CHECK(browser.run(kLeastContrast).get<double>() >= 4.5);

  browser.resize(400);
  browser.run("$('#functions').parentElement.scrollLeft = 1000");
  CHECK(browser.holds("$('td.name').getBoundingClientRect().left > 0"));
  CHECK(browser.holds("$('#functions td:last-child').getBoundingClientRect().right < innerWidth"));
  CHECK_FALSE(browser.holds(kOverflows));
  browser.resize(1280);
  listener.child.signal(SIGKILL);
  browser.expect("#state", "Connection lost");
}

void check_tokens_and_failure(const support::TempDir& dir, const Browser& browser) {
  Listener listener(dir, {"--token-file", dir.write("token", "0123456789+/bcd%41=="), "--pid", "99999"});
  browser.open(listener.url("/#search=x&token=wrong"));
  browser.expect("#refused:not([hidden])", "refused");
  for (const std::string token : {"0123456789%2B%2Fbcd%2541%3D%3D", "0123456789+/bcd%41=="}) {
    browser.open(listener.url("/#token=wrong"));
    browser.reload();
    browser.expect("#state", "Locked");
    browser.open(listener.url("/#token=" + token));
    browser.expect("#state", "Live");
    CHECK(browser.run("location.hash") == "#search=x");
  }
  browser.run("sessionStorage.clear()");
  browser.reload();
  browser.type(with_id("token"), std::string("0123456789+/bcd%41==") + kEnter);
  listener.child.feed(Recorder(dir).sample(Recorder::parse, 3).take());
  browser.expect("#total", "The filter pid=99999 has kept none");
  listener.child.feed(synth::Buffer(5, 0xff));
  CHECK(listener.child.finish().status == 3);
  browser.expect("#state, #notices", "|Capture failed|The capture failed: ");
}

void check_a_slow_link(const support::TempDir& dir, const Browser& browser) {
  const auto limit_to = [&](int bytes_a_second) {
    browser.devtools("Network.enable", json::object());
    browser.devtools("Network.emulateNetworkConditions", {{"offline", false},
                                                          {"latency", bytes_a_second < 0 ? 0 : 100},
                                                          {"downloadThroughput", bytes_a_second},
                                                          {"uploadThroughput", bytes_a_second}});
  };
  e2e::ModelledHost host(dir, 4000);
  Listener listener({"--listen", "0", "--symfs", dir / "symfs", "-o", "null"});
  limit_to(400'000 / 8);
  browser.open(listener.url("/#scope=whole"));
  browser.expect("#state", "Live");
  host.run(0, 10'000);
  listener.child.feed(host.take());
  browser.expect("#total", "10,000 samples");
  host.run(1, 500);
  listener.child.feed(host.take());
  CHECK(listener.child.finish().status == 0);
  browser.expect("#state, #total", "|Capture ended|cpu-clock: 10,500 samples");
  limit_to(-1);
  browser.click(with_id("more"));
  CHECK(browser.run("$$('#functions tbody tr').length") == 400);
}

std::string downloaded(const support::TempDir& dir, const Browser& browser, const std::string& kind) {
  const std::string path = dir / ("downloads/tracepipe." + kind);
  browser.click(with_id("get-" + kind));
  REQUIRE(eventually([&] { return support::exists(path); }));
  return "file://" + path;
}

void check_history(const support::TempDir& dir, const Browser& browser) {
  const e2e::ModelledHost host = store_night(dir, 20);
  const Listener view({"view", dir / "ring/history"});
  browser.open(view.url("/"));
  browser.expect("#total", "4,800 samples. Lost: 1 gap");
  browser.expect("#timeline-note", "Drag to choose");
  CHECK(browser.holds("$('#timeline').ariaLabel.endsWith('Gaps: 1.')"));
  browser.drag("mouse", "timeline", {0.52, 0.5}, {0.58, 0.5});
  browser.expect("#total", "1,200 samples");
  browser.click(with_id("compare"));
  browser.drag("mouse", "timeline", {0.01, 0.5}, {0.24, 0.5});
  browser.expect("#total", "from 3.33 to 10.00 samples per second");
  browser.reload();
  browser.expect("#functions tbody tr:first-child td", "|f3|app20|+6.");
  browser.back();
  browser.click("//option[.='Named app']");
  browser.click("//button[@aria-label='Open f3']");
  const std::string caller = "|100.0%main|";
  browser.expect("#callers button", caller);
  browser.expect("#code", "needs samples");

  const std::string svg = downloaded(dir, browser, "svg");
  browser.open(downloaded(dir, browser, "html"));
  browser.expect("#state, #total", "|Saved|cpu-clock: 1,200 samples");
  browser.expect("#callers button", caller);

  browser.open(svg);
  browser.press({kTab, "f", "3"});
  const std::uint64_t tenths = ((host.truth(10, 12).at("f3") * 2000 / 1200) + 1) / 2;
  browser.expect("#matched",
                 "|" + std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + "% of what");
  browser.press({kTab, kUp, kUp, kUp, kRight, kEnter});
  browser.expect("#details, #matched", "|0.0% of what is in view matches|f1 in app20: ");
}

void check_etm_and_files(const support::TempDir& dir, const Browser& browser) {
  const std::string shop = dir / "shop";
  REQUIRE(support::run(support::tracepipe_demo({"--story", shop})).status == 0);
  const Command input{"-i", shop + "/etm.perf", "--symfs", shop};
  REQUIRE(support::run_tracepipe(input + Command{"--trigger", "handle_request>3ms", "-o", dir / "kept.tpz"})
              .status == 0);
  const Listener view({"view", dir / "kept.tpz", "--symfs", shop, "--source-dir", shop});
  browser.open(view.url("/#function=handle_request&binary=shop"));
  browser.click("//*[@id='triggers']/button[contains(@title, 'handle_request')]");
  browser.expect("#callers, #callees", "serve|");
  browser.expect("#code td", "shop.c:");
  browser.expect("#calls h4", "|Histogram|The slowest calls|");
  browser.expect("#calls td", " ms|");
  CHECK(browser.holds("$('#time').value !== ''"));

  std::ignore = browser.console();
  REQUIRE(support::run_tracepipe({"--symfs", dir / "symfs", "-o", dir / "a.html", "-o", dir / "a.svg"},
                                 Recorder(dir).sample(Recorder::hostile, 3).sample(Recorder::parse, 1).take())
              .status == 0);
  browser.open("file://" + dir / "a.html#function=parse&binary=app");
  browser.expect("td.name", std::string(kHostileShown));
  browser.expect("#code td", "|nop|");
  browser.open("file://" + dir / "a.svg");
  browser.expect(".frame text", std::string(kHostileShown));
  CHECK(browser.texts_of("img") == "|");
  CHECK(browser.console() == "[]");
}

TEST_CASE("the page in a browser", "[page][heavy]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_QUERIES();
  SKIP_WITHOUT_TOOL("chromedriver");
  const support::TempDir dir;
  const Browser browser(dir);
  check_a_live_capture(dir, browser);
  check_spe(dir, browser);
  check_tokens_and_failure(dir, browser);
  check_a_slow_link(dir, browser);
  check_history(dir, browser);
  check_etm_and_files(dir, browser);
}

}  // namespace
}  // namespace live_test
