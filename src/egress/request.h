// The server's own HTTP requests, to URLs that users or the operator gave.
#pragma once

#include <boost/url/url.hpp>

#include "egress/dialer.h"
#include "http/connection.h"

namespace berth::egress {

// Takes http:// and https://, without a user.
Result<boost::urls::url> ParseUrl(std::string_view text);

enum class Reach { kOpenRanges, kClosedRangesToo };

// Takes what ParseUrl gave. For https://, the server is verified.
Task<Result<http::Stream>> DialUrl(Dialer& dialer, Reach reach, boost::urls::url url);

struct Reply {
  http::ResponseHead head;
  std::shared_ptr<http::Connection> connection;  // For the body.
};

// The request's target is a whole URL. It has no deadline, and follows no redirect.
Task<Result<Reply>> Request(Dialer& dialer, Reach reach, http::RequestHead request,
                            std::string body);

}  // namespace berth::egress
