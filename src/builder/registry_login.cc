#include "builder/registry_login.h"

#include "base/base64.h"
#include "base/random.h"
#include "crypto/digest.h"
#include "policy/network.h"

namespace berth::builder {
namespace {

constexpr size_t kMaxReplyBytes = 64 * 1024;

Task<Result<std::string>> AskEcr(Web web, egress::AwsCredentials credentials) {
  const std::string body = "{}";
  http::RequestHead request{
      "POST",
      "/",
      {{"Host", std::string(Split(web.root(), '/').at(1))},
       {"Content-Type", "application/x-amz-json-1.1"},
       {"X-Amz-Target", "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"}}};
  CO_TRY(egress::SignForAws(request, Hex(Sha256(body)), credentials, Now()));
  request.target = web.root() + "/";
  const Reply reply = CO_TRY(co_await web.Fetch(std::move(request), body));
  if (reply.head.status != 200) {
    co_return Fail(Code::kPermissionDenied, "AWS refused the credentials with status {}",
                   reply.head.status);
  }
  const json::value answer =
      CO_TRY(ParseObject(CO_TRY(co_await reply.connection->ReadAll(kMaxReplyBytes))));
  boost::system::error_code missing;
  const json::value* token =
      answer.find_pointer("/authorizationData/0/authorizationToken", missing);
  if (token == nullptr || !token->is_string() || !policy::FitsInHeader(token->get_string())) {
    co_return Fail(Code::kBadGateway, "AWS gave no token for the registry");
  }
  co_return "Basic " + std::string(token->get_string());
}

}  // namespace

Result<Login> Login::Parse(const json::object& fields) {
  if (fields.empty()) return Login();
  const auto text = [&](std::string_view name) { return Required<std::string>(fields, name); };
  const std::string type = TRY(text("type"));
  if (type == "registry") return Login{TRY(text("username")) + ":" + TRY(text("password"))};
  if (type == "gcp") return Login{"_json_key:" + TRY(text("serviceAccountJson"))};
  if (type != "aws")
    return Fail(Code::kInvalidArgument, "a registry's 'type' must be registry, aws or gcp");
  const egress::AwsCredentials aws{.access_key_id = TRY(text("awsAccessKeyId")),
                                   .secret_key = TRY(text("awsSecretAccessKey")),
                                   .region = TRY(text("awsRegion")),
                                   .service = "ecr"};
  if (!IsWord(aws.region, "-") || !IsWord(aws.access_key_id, "-_")) {
    return Fail(Code::kInvalidArgument, "'awsRegion' or 'awsAccessKeyId' is not valid");
  }
  return Login{.aws = aws};
}

Task<Result<std::string>> Login::Basic(egress::Dialer& dialer, const Mirrors& mirrors) const {
  if (!aws) co_return user_and_password.empty() ? "" : "Basic " + Base64Encode(user_and_password);
  const std::string host = fmt::format("api.ecr.{}.amazonaws.com{}", aws->region,
                                       aws->region.starts_with("cn-") ? ".cn" : "");
  co_return co_await AskEcr(Web(dialer, mirrors, host), *aws);
}

}  // namespace berth::builder
