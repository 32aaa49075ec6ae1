#include "sinks/analysis/code/source_files.hpp"

#include "tests/catch.hpp"
#include "tests/support/files.hpp"

TEST_CASE("a source folder's file does not stand for another of the same name") {
  const support::TempDir dir;
  const std::string own = dir.write("app/util.c", "");
  const std::string other = dir.write("dep/util.c", "");
  const tracepipe::SourceFiles sources({.folders = {dir / "app"}});
  const auto places =
      sources.find_each({"/build/1/app/util.c", "/build/2/app/util.c", other, "/gone/util.c"});
  CHECK(places.at("/build/1/app/util.c") == own);
  CHECK(places.at("/build/2/app/util.c") == own);
  CHECK(places.at(other) == other);
  CHECK(!places.at("/gone/util.c"));
}
