// Headless Chromium, driven through WebDriver.
#pragma once

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "tests/e2e/live/captures.hpp"

namespace live_test {

using nlohmann::json;

// WebDriver's codes for keys.
inline constexpr const char* kTab = "\uE004";
inline constexpr const char* kEnter = "\uE007";
inline constexpr const char* kEscape = "\uE00C";
inline constexpr const char* kRight = "\uE014";
inline constexpr const char* kUp = "\uE013";
inline constexpr const char* kDown = "\uE015";

class Browser {
 public:
  explicit Browser(const support::TempDir& dir) : driver_({"chromedriver", "--port=0"}) {
    std::string port;
    REQUIRE(
        eventually([&] { return !(port = digits_after(driver_.out(), "successfully on port ")).empty(); }));
    session_ = "http://127.0.0.1:" + port + "/session";
    Command arguments = support::words_of(
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-sync "
        "--disable-component-update");
    arguments.emplace_back("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    arguments.push_back("--user-data-dir=" + dir / "browser");
    if (geteuid() == 0) arguments.emplace_back("--no-sandbox");
    json request;
    request["capabilities"]["alwaysMatch"]["goog:chromeOptions"]["args"] = arguments;
    session_ += "/" + post("", request).at("sessionId").get<std::string>();
    devtools("Browser.setDownloadBehavior", {{"behavior", "allow"}, {"downloadPath", dir / "downloads"}});
    resize(1280);
  }
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser() { curl({"-X", "DELETE", session_}); }

  void open(const std::string& url) const { post("/url", {{"url", url}}); }
  void back() const { post("/back", json::object()); }
  void reload() const { post("/refresh", json::object()); }
  void devtools(const std::string& command, const json& parameters) const {
    post("/goog/cdp/execute", {{"cmd", command}, {"params", parameters}});
  }
  void resize(int width) const {
    devtools("Emulation.setDeviceMetricsOverride",
             {{"width", width}, {"height", 900}, {"deviceScaleFactor", 1}, {"mobile", false}});
  }

  void click(const std::string& xpath) const { act_on(xpath, "/click", json::object()); }
  void type(const std::string& xpath, const std::string& text) const {
    act_on(xpath, "/value", {{"text", text}});
  }
  // To whatever has the focus.
  void press(std::initializer_list<const char*> keys) const {
    json actions;
    for (const char* key : keys) {
      for (const char* type : {"keyDown", "keyUp"}) actions.push_back({{"type", type}, {"value", key}});
    }
    perform({{"type", "key"}, {"id", "keys"}, {"actions", actions}});
  }
  // With a "mouse" or by "touch". The points are fractions of an element's width and height.
  void drag(const std::string& pointer, const std::string& id, std::array<double, 2> from,
            std::array<double, 2> to) const {
    const json box = run("document.getElementById('" + id + "').getBoundingClientRect()");
    const auto move_to = [&](std::array<double, 2> point) {
      const auto along = [&](const char* start, const char* size, double part) {
        return std::lround(box.at(start).get<double>() + (part * box.at(size).get<double>()));
      };
      return json{{"type", "pointerMove"},
                  {"duration", 50},
                  {"x", along("x", "width", point[0])},
                  {"y", along("y", "height", point[1])}};
    };
    perform({{"type", "pointer"},
             {"id", pointer},
             {"parameters", {{"pointerType", pointer}}},
             {"actions",
              {move_to(from),
               {{"type", "pointerDown"}, {"button", 0}},
               move_to(to),
               {{"type", "pointerUp"}, {"button", 0}}}}});
  }

  // The value of a JavaScript expression, in which $(selector) and $$(selector) find elements.
  json run(const std::string& expression) const {  // NOLINT(modernize-use-nodiscard)
    const std::string script =
        "const $$ = (s) => [...document.querySelectorAll(s)], $ = (s) => $$(s)[0]; return " + expression;
    return post("/execute/sync", {{"args", json::array()}, {"script", script}});
  }
  [[nodiscard]] bool holds(const std::string& expression) const { return run(expression) == true; }

  // Joined by '|', which starts and ends it too.
  [[nodiscard]] std::string texts_of(const std::string& selector) const {
    const json texts = run("['', ...$$('" + selector + "').map((each) => each.textContent), ''].join('|')");
    return texts.is_string() ? texts.get<std::string>() : texts.dump();
  }
  // Waits until those hold `expected`.
  void expect(const std::string& selector, const std::string& expected) const {
    std::string text;
    const bool found = eventually([&] { return contains(text = texts_of(selector), expected); });
    INFO(selector << " has " << text.substr(0, 2000) << ", not " << expected);
    REQUIRE(found);
  }

  // What pages have logged since the last call.
  [[nodiscard]] std::string console() const { return post("/se/log", {{"type", "browser"}}).dump(); }

 private:
  json post(const std::string& path, const json& body) const {  // NOLINT(modernize-use-nodiscard)
    return json::parse(curl({"-H", "Content-Type: application/json", "-d", body.dump(), session_ + path}))
        .at("value");
  }
  void perform(const json& source) const {
    REQUIRE(post("/actions", {{"actions", json::array({source})}}).is_null());
  }

  // The element can be yet to come.
  void act_on(const std::string& xpath, const std::string& action, const json& body) const {
    json answer;
    const bool done = eventually([&] {
      answer = post("/element", {{"using", "xpath"}, {"value", xpath}});
      return !answer.contains("error") &&
             (answer = post("/element/" + answer.front().get<std::string>() + action, body)).is_null();
    });
    INFO(xpath << ": " << answer.dump().substr(0, 300));
    REQUIRE(done);
  }

  support::Child driver_;
  std::string session_;
};

}  // namespace live_test
