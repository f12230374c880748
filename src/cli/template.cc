// template and image.
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>

#include "base/defer.h"
#include "base/random.h"
#include "cli/config.h"
#include "cli/dockerfile.h"
#include "cli/groups.h"
#include "cli/remote.h"
#include "cli/tar.h"
#include "crypto/digest.h"

namespace berth::cli {
namespace {

const std::vector<Field> kSizes = {
    {"cpuCount", {.form = "--cpus N", .help = "Its sandboxes' processors", .range = {{1, 1024}}}},
    {"memoryMB", {.form = "--memory MIB", .help = "Their memory", .range = {{1, INT32_MAX}}}}};
const std::vector<Field> kStart = {
    {"startCmd", {"--start LINE", "What already runs in a new sandbox, in place of CMD"}},
    {"readyCmd", {"--ready LINE", "What succeeds once that is ready"}}};

// The files of each COPY step, as archives under their hashes.
using Archives = std::map<std::string, UniqueFd>;

Result<Words> Matching(const fs::path& folder, const std::string& pattern) {
  if (fs::exists(fs::symlink_status(folder / pattern))) return Words{pattern};
  glob_t found{};
  const Defer free([&] { globfree(&found); });
  if (glob((folder / pattern).c_str(), 0, nullptr, &found) != 0)
    return Fail(Code::kNotFound, "COPY finds no '{}' in {}", pattern, folder.string());
  Words names;
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc))
    names.push_back(fs::path(path).lexically_relative(folder));
  return names;
}

Result<std::string> HashOf(int fd) {
  const size_t size = lseek(fd, 0, SEEK_END);
  lseek(fd, 0, SEEK_SET);
  void* bytes = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
  if (bytes == MAP_FAILED) return FailErrno("read the archive");
  const Defer unmap([&] { munmap(bytes, size); });
  return Hex(Sha256({static_cast<const char*>(bytes), size}));
}

Result<json::object> PlanDockerfile(const Arguments& arguments, Archives& archives) {
  const fs::path folder = arguments.Text("folder");
  const fs::path file =
      arguments.Has("file") ? fs::path(arguments.Text("file")) : folder / "Dockerfile";
  if (!fs::exists(file))
    return Fail(Code::kNotFound, "there is no {}; name its folder, or use --file or --image",
                file.string());
  auto plan = ParseDockerfile(TRY(ReadText(file)));
  if (!plan) return Fail(Code::kInvalidArgument, "{}:{}", file.string(), plan.error().message);
  const fs::path list = folder / ".dockerignore";
  const std::string ignored = fs::exists(list) ? TRY(ReadText(list)) : "";
  Progress progress("Packing " + folder.string());
  for (json::value& step : plan->at("steps").as_array()) {
    if (At(step, "/type") != "COPY") continue;
    std::string name = fs::temp_directory_path() / "berth-XXXXXX";
    UniqueFd archive = TRY(Own(mkstemp(name.data()), "make " + name));
    unlink(name.c_str());
    TRY(Pack(archive.get(), folder, TRY(Matching(folder, Plain(At(step, "/args/0")))), progress,
             std::bind_front(IsIgnored, ignored)));
    const std::string hash = TRY(HashOf(archive.get()));
    step.as_object()["filesHash"] = hash;
    archives.emplace(hash, std::move(archive));
  }
  return plan;
}

// Prints a build's log until it ends, and fails if it has.
Result<> Follow(Api& api, const std::string& build, int fd) {
  for (size_t offset = 0;;) {
    const json::value status =
        TRY(api.Call("GET", fmt::format("{}/status?logsOffset={}", build, offset)));
    const json::array& entries = At(status, "/logEntries").as_array();
    offset += entries.size();
    for (const json::value& entry : entries) {
      for (const std::string message = Plain(At(entry, "/message"));
           const auto line : Split(message, '\n'))
        TRY(WriteAll(fd, Harmless(line) + "\n"));
    }
    if (!entries.empty()) continue;
    if (At(status, "/status") == "ready") return {};
    if (At(status, "/status") == "error") {
      return Fail(Code::kInternal, "the build failed: {}",
                  Cut(Plain(At(status, "/reason/message")), '\n').first);
    }
    TRY(api.Finish(Sleep(50ms)));
  }
}

Result<> SendFiles(Api& api, const std::string& source, const Archives& archives) {
  for (const auto& [hash, archive] : archives) {
    const json::value offer = TRY(api.Call("GET", fmt::format("{}/files/{}", source, hash)));
    if (At(offer, "/present") == true) continue;
    const std::string url = Plain(At(offer, "/url"));
    Progress progress("Sending files");
    TRY(api.Wait(api.Fetch({"PUT", url.substr(url.find("/uploads/"))},
                           {.fd = archive.get(), .progress = &progress})));
  }
  return {};
}

Result<int> Build(Api& api, const Arguments& arguments) {
  if (arguments.Has("image") && (arguments.Has("file") || arguments.Has("folder")))
    return Fail(Code::kInvalidArgument, "--image takes the place of a Dockerfile; give only one");
  Archives archives;
  json::object plan = arguments.Has("image") ? json::object{{"fromImage", arguments.Text("image")}}
                                             : TRY(PlanDockerfile(arguments, archives));
  for (const auto& [name, value] : FieldsGiven(arguments, kStart)) plan[name] = value;
  plan["force"] = arguments.Has("no-cache");
  json::object order = FieldsGiven(arguments, kSizes);
  order["name"] = arguments.Text("name");

  api.CatchSignals();
  const json::value made = TRY(NamingOptions(kSizes, api.Call("POST", "/v3/templates", order)));
  const std::string source = "/templates/" + Plain(At(made, "/templateID"));
  const std::string id = Plain(At(made, "/buildID"));
  Defer cancel([&] { std::ignore = api.Call("POST", "/berth/v1/builds/" + id + "/cancel"); });
  TRY(SendFiles(api, source, archives));
  TRY(api.Call("POST", "/v2" + source + "/builds/" + id, plan));
  TRY(Follow(api, source + "/builds/" + id, STDERR_FILENO));
  cancel.Disarm();
  PrintOutcome(arguments, made, arguments.Text("name"));
  return 0;
}

Result<int> BuildLogs(Api& api, const Arguments& arguments) {
  const std::string builds = PathOf("/templates/", arguments.Text("name")) + "/builds";
  std::string id = arguments.Text("build");
  if (id.empty()) {
    const json::array latest = TRY(api.List(builds, 1));
    if (latest.empty()) return Fail(Code::kNotFound, "it has no build; see 'berth template build'");
    id = Plain(At(latest[0], "/buildID"));
  }
  TRY(Follow(api, PathOf(builds + "/", id), STDOUT_FILENO));
  return 0;
}

Result<int> ListTemplates(Api& api, const Arguments& arguments) {
  PrintList(arguments, TRY(api.List("/v2/templates")),
            {{"NAME", "/aliases/0"},
             {"STATUS", "/buildStatus"},
             {"CPUS", "/cpuCount"},
             {"MIB", "/memoryMB"},
             {"SANDBOXES", "/spawnCount"},
             {"UPDATED", "/updatedAt", Relative}});
  return 0;
}

Result<int> LoadImage(Api& api, const Arguments& arguments) {
  if (!arguments.Has("file") && isatty(STDIN_FILENO) == 1)
    return Fail(Code::kInvalidArgument, "give the archive's file, or pipe `docker save` into this");
  const UniqueFd file =
      arguments.Has("file") ? TRY(Open(arguments.Text("file"), O_RDONLY)) : UniqueFd();
  std::optional<Progress> progress(std::in_place, "Loading " + arguments.Text("name"));
  const json::value image =
      TRY(api.Upload(PathOf("/berth/v1/images/", arguments.Text("name")),
                     {.fd = file ? file.get() : STDIN_FILENO, .progress = &*progress}));
  progress.reset();
  PrintOutcome(
      arguments, image,
      fmt::format("Loaded {}; the first build from it checks it.", Plain(At(image, "/name"))));
  return 0;
}

Result<int> ListImages(Api& api, const Arguments& arguments) {
  PrintList(arguments, TRY(api.List("/berth/v1/images")),
            {{"NAME", "/name"}, {"SIZE", "/sizeBytes", Size}, {"LOADED", "/createdAt", Relative}});
  return 0;
}

}  // namespace

Commands TemplateCommands() {
  const Option name{"NAME", "The template, or NAME:TAG"};
  return {
      {"template", "Build, list and delete what sandboxes start from"},
      Remote(
          {"template build",
           "Build a template from a Dockerfile or an image",
           OptionsOf(kStart,
                     OptionsOf(kSizes, {name,
                                        {"[FOLDER]", "Where the Dockerfile and its files are", "."},
                                        {"-f, --file FILE", "Another Dockerfile"},
                                        {"--image IMAGE", "Use this image, and no Dockerfile"},
                                        {"--no-cache", "Run every step again"},
                                        kJson,
                                        kTenant})),
           {"berth template build app .", "berth template build py --image python:3.15"}},
          Build),
      Remote({"template ls", "List templates", {kQuiet, kJson, kTenant}, {"berth template ls"}},
             ListTemplates),
      Remote(
          {"template logs",
           "Print a build's log, until the build ends",
           {{"NAME", "The template"}, {"[BUILD]", "A build's id; by default the latest"}, kTenant},
           {"berth template logs app"}},
          BuildLogs),
      Removal("template rm", "Delete templates with their builds, or snapshots", "/templates/",
              "app"),
      {"image", "Load, list and delete images for templates to start from"},
      Remote({"image load",
              "Send the server an archive from `docker save`, or an OCI one",
              {{"NAME", "What builds will call the image"},
               {"[FILE]", "The archive; without it, standard input"},
               kJson,
               kTenant},
              {"docker save app:1 | berth image load app:1"}},
             LoadImage),
      Remote({"image ls", "List loaded images", {kQuiet, kJson, kTenant}, {"berth image ls"}},
             ListImages),
      Removal("image rm", "Delete loaded images", "/berth/v1/images/", "app:1")};
}

}  // namespace berth::cli
