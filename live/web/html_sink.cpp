#include "live/web/html_sink.hpp"

#include <algorithm>

#include "base/names.hpp"
#include "base/output_file.hpp"
#include "base/printable.hpp"
#include "base/quoting.hpp"
#include "live/model/table.hpp"
#include "live/web/answers/profile_json.hpp"
#include "live/web/answers/survey.hpp"
#include "live/web/page_routes.hpp"
#include "sinks/analysis/aggregator.hpp"
#include "sinks/analysis/code/annotation_table.hpp"
#include "sinks/analysis/code/sharing_counter.hpp"
#include "sinks/analysis/code/sharing_table.hpp"
#include "sinks/export/empty_export.hpp"
#include "sinks/export/svg/flame_svg.hpp"

namespace tracepipe {
namespace {

constexpr std::size_t kListedFunctions = 20;
constexpr std::uint32_t kSharedLines = 20;

// With no '<' in it, no name can end the element that holds the JSON.
std::string page_holding(std::string_view json) {
  constexpr std::string_view kPlace = R"(<script id="saved" type="application/json">)";
  std::string safe;
  for (const char letter : json) letter == '<' ? safe.append("\\u003c") : safe.append(1, letter);
  std::string page(embedded_page());
  return page.insert(page.find(kPlace) + kPlace.size(), safe);
}

class HtmlSink final : public Sink, public SummarySink {
 public:
  HtmlSink(std::string path, std::uint32_t stack_depth, SourcePlaces sources)
      : path_(std::move(path)), sources_(std::move(sources)), stacks_(flame_grouping(stack_depth), "") {}

  void begin(const Recording& recording) override {
    if (!file_) file_.emplace(path_);
    recording_ = recording;
    for (const auto& part : parts_) part->begin(recording);
    code_.begin();
    sharing_.begin(recording);
  }
  void anchor(const ClockAnchor& anchor) override {
    for (const auto& part : parts_) part->anchor(anchor);
  }
  void consume(const Batch& batch, const Span& span) override {
    for (const auto& part : parts_) part->consume(batch, span);
    code_.consume(batch, span);
    if (span.kind == ItemKind::spe) sharing_.consume(batch, span);
  }

  [[nodiscard]] Grouping summary_grouping(const std::string& itrace) const override {
    return reader(0)->summary_grouping(itrace);
  }
  void take(Summary summary) override {
    summarised_ = summarised_ || summary.samples != 0;
    reader(0)->take(std::move(summary));
  }
  [[nodiscard]] SummarySink* companion() override { return reader(1); }

  void finish(const Status& status) override {
    for (const auto& part : parts_) part->finish(status);
    const DiffSide side = stacks_.take();
    if (side.profile.rows.empty())
      throw empty_export_error("html", path_, status.counters, side.header.samples);
    save(asking("profile"), profile_json(side));
    save(asking("survey"), survey_.json());
    // These two count samples alone, and would seem to be of the whole time.
    if (!summarised_) {
      save_listings(side.header);
      if (const Sharing sharing = sharing_.result(); sharing.total.samples() != 0)
        save(asking("c2c"), format_sharing(side.header, sharing, TableFormat::json, kSharedLines));
    }
    const std::string archive =
        JsonList::object().add("name", json_string(recording_.host)).add("grows", "false").text();
    const std::string state = JsonList::object().add("archive", archive).add("capture", "null").text();
    file_->write(page_holding(JsonList::object()
                                  .add("view", json_string(""))
                                  .add("state", state)
                                  .add("answers", answers_.text())
                                  .text()));
    file_->close();
  }

 private:
  [[nodiscard]] SummarySink* reader(std::size_t part) const {
    return dynamic_cast<SummarySink*>(parts_[part].get());
  }

  static JsonList asking(std::string_view what) { return JsonList::object().add("what", json_string(what)); }

  void save(const JsonList& question, std::string_view answer) {
    const std::string reply = JsonList::object().add("warnings", "[]").add("answer", answer).text();
    answers_.add(JsonList::array().add(question.text()).add(reply).text());
  }

  void save_listings(const TableHeader& header) {
    const Profile profile = code_.take();
    const std::vector<EventId> events = events_of(profile);
    if (events.empty()) return;
    const Profile functions = regrouped(profile, grouping_for(TableOf::functions));
    const Table table = make_table(functions, events_of(functions).front(), TableOf::functions);
    Annotator annotator(sources_, recording_.architecture);
    for (const TableRow& row : std::span(table.rows).first(std::min(table.rows.size(), kListedFunctions))) {
      std::vector<FunctionPlace> places = find_functions(profile, pattern_for(row.name));
      std::erase_if(places, [&](const FunctionPlace& place) {
        return printable(file_name_of(profile[place.module].path)) != row.place;
      });
      if (places.empty()) continue;
      std::vector<Annotation> annotations;
      for (const EventId event : events)
        std::ranges::move(annotator.annotate(profile, event, places), std::back_inserter(annotations));
      save(asking("annotate").add("function", json_string(row.name)).add("binary", json_string(row.place)),
           format_annotations(header, annotations, TableFormat::json, false));
    }
  }

  std::string path_;
  SourcePlaces sources_;
  DiffGatherer stacks_;
  Survey survey_;
  std::array<std::unique_ptr<Sink>, 2> parts_{stacks_.counter(), survey_.sink()};
  Aggregator code_{kListingGrouping};
  SharingCounter sharing_;
  bool summarised_ = false;
  Recording recording_;
  std::optional<OutputFile> file_;
  JsonList answers_ = JsonList::array();
};

}  // namespace

std::unique_ptr<Sink> make_html_sink(std::string path, std::uint32_t stack_depth, SourcePlaces sources) {
  return std::make_unique<HtmlSink>(std::move(path), stack_depth, std::move(sources));
}

}  // namespace tracepipe
