// The `limit` and `nextToken` of lists that are ordered by a time and an id.
#pragma once

#include <optional>

#include "http/message.h"
#include "records/records.h"

namespace berth::api {

using Position = std::pair<Time, std::string>;

// Says that more rows follow `last`.
void AddNextToken(http::Response& response, std::pair<Time, std::string_view> last);

struct Paging {
  static Result<Paging> Parse(const http::Target& target);
  // Asks for one more than the limit, which tells whether there is a next page.
  records::PageQuery Query() const;

  // Replies with a page of `rows`, which start after `after`. `wrap` may put it in an object.
  template <class Row, class PositionOf, class View, class Wrap = std::identity>
  http::Response Reply(const std::vector<Row>& rows, PositionOf position_of, View view,
                       Wrap wrap = {}) const {
    json::array page;
    for (const Row& row : std::span(rows).first(std::min(limit, rows.size()))) {
      page.push_back(view(row));
    }
    http::Response response = http::JsonResponse(200, wrap(std::move(page)));
    if (rows.size() > limit) AddNextToken(response, position_of(rows[limit - 1]));
    return response;
  }

  size_t limit = 100;
  std::optional<Position> after;  // The last of the previous page.
};

}  // namespace berth::api
