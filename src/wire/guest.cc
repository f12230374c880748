#include "wire/guest.h"

namespace berth::wire {

Result<Init> Init::Parse(std::string_view text) {
  const json::object object = TRY(ParseObject(text));
  Init init;
  init.envs = TRY(OptionalOr<StringMap>(object, "envs"));
  init.user = TRY(Required<std::string>(object, "user"));
  init.workdir = TRY(OptionalOr<std::string>(object, "workdir"));
  init.unix_time_ns = TRY(OptionalOr<int64_t>(object, "unixTimeNs"));
  init.entropy = TRY(OptionalOr<std::string>(object, "entropy"));
  init.restored = TRY(OptionalOr<bool>(object, "restored"));
  return init;
}

std::string Init::Serialize() const {
  return berth::Serialize(json::object{{"envs", ToJson(envs)},
                                       {"user", user},
                                       {"workdir", workdir},
                                       {"unixTimeNs", unix_time_ns},
                                       {"entropy", entropy},
                                       {"restored", restored}});
}

Result<Report> Report::Parse(std::string_view text) {
  const json::object object = TRY(ParseObject(text));
  return Report{
      TRY(Required<int64_t>(object, "memoryUsed")), TRY(Required<int64_t>(object, "memoryCached")),
      TRY(Required<int64_t>(object, "diskUsed")), TRY(Required<StringMap>(object, "unheardEnds"))};
}

std::string Report::Serialize() const {
  return berth::Serialize(json::object{{"memoryUsed", memory_used},
                                       {"memoryCached", memory_cached},
                                       {"diskUsed", disk_used},
                                       {"unheardEnds", ToJson(unheard_ends)}});
}

}  // namespace berth::wire
