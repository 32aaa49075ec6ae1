#include "live/web/http.hpp"

#include <fmt/core.h>

namespace tracepipe {

HttpResponse too_many(std::size_t limit, std::string_view what) {
  return {.status = 429,
          .body = fmt::format("{} {} already; try again later.\n", limit, what),
          .headers = {{"Retry-After", "5"}}};
}

HttpResponse failure(const std::exception& error) {
  return {.status = 500, .body = fmt::format("{}\n", error.what())};
}

HttpResponse download(std::string_view format, std::string contents) {
  const bool svg = format == "svg";
  return {.content_type = svg ? "image/svg+xml" : "application/octet-stream",
          .body = std::move(contents),
          .headers = {{"Content-Disposition",
                       fmt::format("attachment; filename=\"tracepipe.{}\"", svg ? "svg" : "pb.gz")}}};
}

}  // namespace tracepipe
