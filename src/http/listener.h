// TCP addresses, and taking connections on them.
#pragma once

#include <boost/asio/ip/tcp.hpp>
#include <string_view>
#include <utility>

#include "base/async.h"
#include "base/fd.h"
#include "http/stream.h"

namespace berth::http {

using Endpoint = asio::ip::tcp::endpoint;

// "127.0.0.1:80", "[::1]:80" or "localhost:80".
Result<Endpoint> ParseEndpoint(std::string_view text);
// With a `device`, only what arrives through that network interface is accepted.
Result<UniqueFd> Listen(const Endpoint& endpoint, std::string_view device = {});
Endpoint LocalEndpoint(int socket);

Task<std::pair<Stream, Endpoint>> Accept(Descriptor& listener);

}  // namespace berth::http
