// How a session sends to ClickHouse, and reads a fleet from it.
#pragma once

#include "cli/option_list.hpp"
#include "cli/options.hpp"
#include "sinks/export/clickhouse/fleet_input.hpp"

namespace tracepipe {

inline constexpr std::string_view kClickHouse = "clickhouse";

void declare_clickhouse(OptionList& list, Options& options);
// Throws an Error for a bad URL before any message can repeat it, since it might hold a password.
void check_clickhouse(const Options& options);
// For "-o http://...", or the same as an input.
[[nodiscard]] Error url_needs_format(std::string_view option);

// Whether an input is "clickhouse:URL".
[[nodiscard]] bool is_fleet(std::string_view input);
[[nodiscard]] bool reads_fleet(const Options& options);
// With the options' time and labels. Throws an Error.
[[nodiscard]] std::unique_ptr<clickhouse::FleetInput> open_fleet(
    const std::string& input, const Options& options, clickhouse::HttpClient::Waiting waiting = {});

// If a ring has a history, this follows it, and so must begin and finish after it.
[[nodiscard]] std::unique_ptr<Sink> make_clickhouse_output(const OutputSpec& output, const Options& options);

// Whether all that is asked is to send finished histories, whose steps then go as they are.
[[nodiscard]] bool sends_histories(const Options& options);
// Throws an Error.
void send_histories(const Options& options);

// Says how many steps were sent, if there was an output for that.
void say_what_was_sent();

}  // namespace tracepipe
