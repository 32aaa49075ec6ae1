// What `record` chooses and `doctor` finds, on machines that are only a sysfs tree.
#include "tests/e2e/record/fake_machine.hpp"
#include "tests/synth/elf_image.hpp"

using namespace support;

namespace {

struct Planning : FakeMachine {
  [[nodiscard]] std::string perf_line(Command arguments) const {
    arguments.insert(arguments.begin(), "--dry-run");
    const Result result = record(arguments);
    INFO(result.err);
    REQUIRE(result.status == 0);
    return result.out;
  }
  [[nodiscard]] std::string refusal(const Command& arguments, int status) const {
    const Result result = record(arguments);
    CHECK(result.status == status);
    CHECK_FALSE(exists(dir / "tracepipe.tpz"));
    return result.err;
  }
  // On one line, with single spaces.
  [[nodiscard]] std::string doctor() const {
    const Result result = run(command("doctor", {}), {}, launch());
    REQUIRE(result.status == 0);
    std::string text;
    for (const std::string& word : words_of(result.out)) text += word + " ";
    return text;
  }
};

void check_has(const std::string& text, const Strings& parts, const Strings& absent = {}) {
  INFO(text);
  for (const std::string& part : parts) {
    CAPTURE(part);
    CHECK(contains(text, part));
  }
  for (const std::string& part : absent) {
    CAPTURE(part);
    CHECK_FALSE(contains(text, part));
  }
}

}  // namespace

TEST_CASE_METHOD(Planning,
                 "a command gets ETM, else SPE, else branch stacks, else samples; -a starts at SPE") {
  check_has(perf_line({"true"}), {"-e cpu-clock -g", "--buildid-mmap", "--control fd:", "-o - -- true\n"});
  add_brbe();
  check_has(perf_line({"true"}), {"-e cycles -j any"});
  add_spe();
  check_has(perf_line({"true"}), {"-e arm_spe_0/period=65536,jitter=1/ -m ,4M"});
  add_etm();
  check_has(perf_line({"true"}), {"-e cs_etm//u -m ,16M"});
  check_has(perf_line({"-a"}), {"-e arm_spe_0/period=1048576,jitter=1/ --all-cgroups -a -m ,128K"});
  check_has(perf_line({"-a", "-g"}), {"-e cycles", " -g "});
  check_has(perf_line({"-c", "4096", "true"}), {"period=4096"});
  check_has(perf_line({"--freq", "50", "-p", "12,34"}), {"-F 50", "-p 12,34"});
  check_has(perf_line({"-G", "system.slice"}), {"-a -G system.slice"});
  check_has(perf_line({"-e", "arm_spe/load_filter=1/", "true"}), {"-e arm_spe/load_filter=1/ -c 65536"});
  CHECK_FALSE(exists(dir / "calls"));
}

TEST_CASE_METHOD(Planning, "timestamps are as sparse as is useful, and off where they cannot be used") {
  add_etm();
  device("cs_etm/format/timestamp", "config:4-7");
  check_has(perf_line({"true"}), {"cs_etm/timestamp=9/u"});
  check_has(perf_line({"--time-resolution", "1us", "true"}), {"cs_etm/timestamp=12/u"});
  check_has(perf_line({"-e", "cs_etm/timestamp=1/k", "true"}), {"-e cs_etm/timestamp=1/k "});
  device("cs_etm/cpu2/ts_source", "-1");
  check_has(perf_line({"true"}), {"cs_etm/timestamp=0/u"});
  check_has(perf_line({"--itrace=T", "true"}), {"timestamp=9"});
}

TEST_CASE_METHOD(Planning, "ETM gets its sink, its filters and a large ring for a snapshot") {
  add_etm({"tmc_etf0", "tmc_etr0"});
  const std::string program = dir.write("my app", "");
  REQUIRE(run({"chmod", "+x", program}).status == 0);
  check_has(
      perf_line({"--filter", "main", "--filter", "malloc@/lib/libc.so.6", "./my app"}),
      {"-e cs_etm/@tmc_etr0/u --filter 'filter main @ " + program + ",filter malloc @ /lib/libc.so.6'"});
  const Result snapshot = record({"--dry-run", "--snapshot", "true"});
  check_has(snapshot.out, {"-Se -m ,64M"});
  check_has(snapshot.err, {"since the ring last wrapped"});
  check_has(refusal({"-a", "--filter", "main"}, 2), {"needs a command or -p"});
}

TEST_CASE_METHOD(Planning, "--filter takes a function by the name that reports show") {
  add_etm();
  synth::ElfImage image;
  for (const char* name : {"_ZN2ns3oneEi", "_ZN2ns3oneEv", "step.constprop.0", "main"})
    image.function(name, {0, 0});
  const std::string at = " @ " + dir.write("lib", image.bytes());
  const auto filter = [&](const std::string& name) {
    return perf_line({"--filter", name + "@" + dir / "lib", "true"});
  };
  check_has(filter("ns::one"), {"'filter 0x1000/0x8" + at + ",filter 0x1008/0x8" + at + "'"});
  check_has(filter("step"), {"'filter 0x1010/0x8" + at + "'"});
  check_has(filter("main"), {"'filter main" + at + "'"});
}

TEST_CASE_METHOD(Planning, "--call-graph chooses how ordinary samples get their stacks") {
  check_has(perf_line({"--call-graph", "dwarf", "true"}), {" --call-graph=dwarf "});
}

TEST_CASE_METHOD(Planning, "a trigger on a call or a fault takes ETM, or says why it cannot") {
  add_spe();
  check_has(refusal({"--trigger", "main", "true"}, 1), {"--trigger main needs ETM", "has no ETM"});
  check_has(perf_line({"--trigger", "signal", "true"}), {"arm_spe"});
  add_etm();
  check_has(perf_line({"--trigger", "fault", "-a"}), {"cs_etm"});
  check_has(refusal({"--trigger", "fault", "--trace", "spe", "true"}, 2), {"--trigger fault needs ETM"});
  device("cs_etm/cpu2/ts_source", "-1");
  check_has(refusal({"--trigger", "main>1ms", "true"}, 1), {"needs timestamps", "--itrace=T"});
  check_has(perf_line({"--trigger", "main", "true"}), {"cs_etm"});
}

TEST_CASE_METHOD(Planning, "ETM of every CPU leaves one to tracepipe, and an old perf is not given -C") {
  add_etm();
  add_spe();
  check_has(perf_line({"--trace", "etm", "-a"}), {"-C 1-3"}, {" -a "});
  check_has(perf_line({"-C", "2,3"}), {"arm_spe", "-C 2-3"}, {" -a "});
  dir.write("version", "6.6.1");
  check_has(perf_line({"-C", "2,3"}), {" -a "}, {"-C"});
  dir.write("version", "5.4.0");
  check_has(perf_line({"true"}), {}, {"--buildid-mmap", "--control"});
}

TEST_CASE_METHOD(Planning, "an ordinary user gets user code, and rings that may be locked") {
  add_spe();
  become("0000000000000000", 2);
  const Result result =
      run_shell("ulimit -l 64; " + shell_words(command("record", {"--dry-run", "true"})), {}, launch());
  check_has(result.out, {"jitter=1/u -m 256K,256K"});
  check_has(result.err, {"ulimit -l"});
  check_has(perf_line({"--trace", "samples", "true"}), {"-e cpu-clock:u -g --user-callchains"});
}

TEST_CASE_METHOD(Planning, "what cannot be recorded is refused with its cause") {
  check_has(refusal({"--trace", "spe", "true"}, 1), {"has no SPE", "modprobe arm_spe_pmu"});
  check_has(refusal({"--filter", "main", "true"}, 1), {"--filter needs ETM", "has no ETM"});
  check_has(refusal({"--trace", "etm", "--freq", "10", "true"}, 2), {"every branch"});
  check_has(refusal({"-C", "7"}, 2), {"no CPU 7"});
  check_has(refusal({"-a", "-p", "1"}, 2), {"-p"});
  check_has(refusal({"-F", "999", "true"}, 2), {"--freq"});
  check_has(refusal({"./absent"}, 127), {"./absent"});
  check_has(run_tracepipe({"record", "--perf", dir / "absent", "true"}, {}, launch()).err,
            {"linux-perf", "--perf"});
}

TEST_CASE_METHOD(Planning, "when perf fails, the message has the cause and the cure") {
  const auto [complaint, cure] = GENERATE(table<std::string, std::string>(
      {{"Error:\nAccess to performance monitoring and observability operations is limited.",
        "perf_event_paranoid=0"},
       {"Permission error mapping pages.\nConsider increasing /proc/sys/kernel/perf_event_mlock_kb,",
        "ulimit -l"},
       {"The sys_perf_event_open() syscall returned with 16 (Device or resource busy)",
        "Stop the other perf"}}));
  become("0000000000000000", 2);
  dir.write("refuses", "record\n" + complaint + "\n");
  check_has(refusal({"-a"}, 1), {"perf could not record samples", cure});
}

TEST_CASE_METHOD(Planning, "doctor names what it finds, and tries it") {
  play("spe");
  add_spe();
  add_etm({"trbe0", "tmc_etr0"});
  add_brbe();
  check_has(doctor(), {"perf ok perf version 6.12.5", "ETM ok cs_etm on CPUs 0-3. Sinks: tmc_etr0 and trbe0",
                       "SPE ok arm_spe_0 on CPUs 0-3", "BRBE ok armv9_neoverse_v3, with 32",
                       "ETM for a command, and SPE for -a"});
  dir.write("refuses", "cs_etm\nDevice or resource busy\n");
  become("0000000000000000", 2);
  check_has(doctor(),
            {"ETM refused", "Stop the other perf", "Permissions limited", "takes SPE for a command."});
}

TEST_CASE_METHOD(Planning, "doctor gives the likely cause of what is missing") {
  play("spe");
  device("cs_etm/type", "9");
  check_has(doctor(), {"modprobe arm_spe_pmu", "cs_etm lists no CPU", "BRBE missing"});
  dir.write("sys/module/arm_spe_pmu/refcnt", "0");
  add_etm({});
  check_has(doctor(), {"describes no SPE", "no sink", "modprobe coresight_trbe"});
  dir.write("sys/devices/system/cpu/vulnerabilities/meltdown", "Mitigation: PTI\n");
  check_has(doctor(), {"Boot with kpti=off"});
  dir.write("sys/class/dmi/id/sys_vendor", "Amazon EC2\n");
  dir.write("sys/class/dmi/id/product_name", "c7g.large\n");
  check_has(doctor(), {"SPE missing This is a virtual machine"});
  dir.write("sys/class/dmi/id/product_name", "c7g.metal\n");
  check_has(doctor(), {}, {"virtual machine"});
}
