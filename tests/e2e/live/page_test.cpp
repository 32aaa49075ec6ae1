#include <unistd.h>

#include <csignal>

#include "tests/e2e/live/captures.hpp"

namespace live_test {
namespace {

// Headless Chromium, driven through WebDriver. Scripts and selectors use single quotes only.
class Browser {
 public:
  explicit Browser(const support::TempDir& dir) : driver_({"chromedriver", "--port=0"}) {
    std::string port;
    REQUIRE(
        eventually([&] { return !(port = digits_after(driver_.out(), "successfully on port ")).empty(); }));
    session_ = "http://127.0.0.1:" + port + "/session";
    const std::string answer = post(
        "", R"({"capabilities":{"alwaysMatch":{"goog:chromeOptions":{"args":["--headless","--disable-gpu",)"
            R"("--disable-quic","--no-first-run","--disable-background-networking","--disable-sync",)"
            R"("--disable-component-update","--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",)"
            R"("--window-size=1200,900",)" +
                std::string(geteuid() == 0 ? R"("--no-sandbox",)" : "") + R"("--user-data-dir=)" +
                dir / "browser" + "\"]}}}}");
    INFO(answer);
    REQUIRE(contains(answer, "sessionId"));
    session_ += "/" + string_after(answer, R"("sessionId":")");
  }
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser() { curl({"-X", "DELETE", session_}); }

  void open(const std::string& url) const { post("/url", R"({"url":")" + url + "\"}"); }

  // An update can replace an element between finding and clicking it.
  void click(const std::string& xpath) const {
    REQUIRE(eventually([&] { return !contains(post(element(xpath) + "/click", "{}"), "error"); }));
  }
  void type(const std::string& xpath, const std::string& text) const {
    REQUIRE(eventually(
        [&] { return !contains(post(element(xpath) + "/value", R"({"text":")" + text + "\"}"), "error"); }));
  }

  // Waits until the texts of what `selector` finds, joined by '|', hold `expected`.
  void expect(const std::string& selector, const std::string& expected) const {
    std::string text;
    const bool found = eventually([&] { return contains(text = texts_of(selector), expected); });
    INFO(selector << " has " << text << ", not " << expected);
    REQUIRE(found);
  }

  // Starts and ends with '|' too.
  [[nodiscard]] std::string texts_of(const std::string& selector) const {
    const std::string script = "return [...new TextEncoder().encode(['', ...[...document.querySelectorAll('" +
                               selector + "')].map(e => e.textContent), ''].join('|'))].join(' ')";
    const std::string answer = post("/execute/sync", R"({"args":[],"script":")" + script + "\"}");
    std::string text;
    for (const std::string& byte : support::words_of(string_after(answer, R"({"value":")"))) {
      text += static_cast<char>(std::stoi(byte));
    }
    return text;
  }

  [[nodiscard]] std::string console() const { return post("/se/log", R"({"type":"browser"})"); }

 private:
  static std::string string_after(const std::string& json, std::string_view prefix) {
    const std::size_t at = json.find(prefix);
    if (at == std::string::npos) return "";
    return json.substr(at + prefix.size(), json.find('"', at + prefix.size()) - at - prefix.size());
  }
  std::string post(const std::string& path,
                   const std::string& json) const {  // NOLINT(modernize-use-nodiscard)
    return curl({"-H", "Content-Type: application/json", "-d", json, session_ + path});
  }
  [[nodiscard]] std::string element(const std::string& xpath) const {
    return "/element/" +
           string_after(post("/element", R"({"using":"xpath","value":")" + xpath + "\"}"), "cecf\":\"");
  }

  support::Child driver_;
  std::string session_;
};

TEST_CASE("the page in a browser", "[page][heavy]") {
  SKIP_WITHOUT_TOOL("curl");
  SKIP_WITHOUT_TOOL("chromedriver");
  const support::TempDir dir;
  const Browser browser(dir);
  const std::string hostile(kHostileShown);

  {
    INFO("it updates, sorts, zooms and searches, and shows names as text");
    Recorder recorder(dir);
    Listener listener(dir);
    browser.open(listener.url("/"));
    browser.expect("#state, #total", "|Live|Waiting for samples");
    listener.child.feed(
        recorder.sample(Recorder::store, 6).sample(Recorder::parse, 3).sample(Recorder::hostile, 1).take());
    browser.expect("tbody td", "|store|app|60.0%|6|parse|app|30.0%|3|" + hostile + "|app|10.0%|1|");
    browser.expect("#flame div", "|all|app|main|" + hostile + "|parse|store|");
    CHECK(browser.texts_of("main script, main img") == "|");

    browser.click("//th/button[.='Function']");
    browser.expect("td.name", "|parse|store|");
    browser.click("//*[@id='flame']/div[.='parse']");
    browser.expect("#flame div", "|all|app|main|parse|");
    CHECK_FALSE(contains(browser.texts_of("#flame div"), "store"));
    browser.click("//*[@id='unzoom']");
    browser.type("//*[@id='search']", "STO");
    browser.expect("#matched, .match, td.name", "|60.0% matched.|store|store|");

    listener.child.feed(recorder.sample(Recorder::store, 10).take());
    CHECK(listener.child.finish().status == 0);
    browser.expect("#state, #total", "|Capture ended|cycles: 20 samples, whole capture|");
    CHECK(browser.console() == R"({"value":[]})");
  }
  for (const auto& [kind, column] : {std::pair{"etm", "|Calls|"}, std::pair{"spe", "|L1miss|"}}) {
    INFO("it has the columns of " << kind << ", and says when the connection is lost");
    Listener listener(dir);
    listener.child.feed(demo_recording(dir, kind));
    browser.open(listener.url("/"));
    browser.expect("th", column);
    browser.expect("#flame div", "|kvserver|");
    browser.expect("figure:not([hidden]) b",
                   kind == std::string("spe") ? "|Miss rates|Loss|" : "|Samples|Loss|");
    listener.child.signal(SIGKILL);
    browser.expect("#state", "Connection lost");
  }
  {
    INFO("it asks for a token");
    const Listener listener(dir, {"--token-file", dir.write("token", "0123456789abcdef")});
    browser.open(listener.url("/#token=wrong"));
    browser.expect("#refused:not([hidden])", "refused");
    browser.type("//*[@id='token']", "0123456789abcdef");
    browser.click("//*[@id='login']/button");
    browser.expect("#state", "Live");
  }
}

}  // namespace
}  // namespace live_test
