#pragma once

#include "http.hpp"
#include "recommender.hpp"

namespace backend {

/// `GET /recommend?user=ID`, and `POST /faults?LANE=MODE`.
class Routes {
 public:
  Routes(const Settings& settings, Recommender& recommender, Faults& faults)
      : recommender_(recommender),
        faults_(faults),
        allows_faults_(settings.allow_faults),
        places_(settings.max_requests) {}

  bh::Task<Response> handle(const Request& request);

 private:
  bh::Task<Response> recommend(const Request& request);
  Response set_faults(const Request& request);

  Recommender& recommender_;
  Faults& faults_;
  const bool allows_faults_;
  bh::Semaphore places_;
};

}  // namespace backend
