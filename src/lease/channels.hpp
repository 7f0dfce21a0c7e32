#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "lease/vigil.hpp"
#include "support/list.hpp"
#include "support/timers.hpp"

namespace redislock::lease {

class Channels;
class Engine;

/// A subscription, and the rooms that need it. It outstays them a little, as their names may be busy again.
class Channel final : public Timer {
 private:
  friend class Channels;

  void expire() override;

  Channels* channels_{nullptr};
  const std::string* name_{nullptr};
  List<Vigil> listeners_;
};

/// Who listens where. For use within a `Step`.
class Channels {
 public:
  explicit Channels(Engine& engine) : engine_{engine} {}

  [[nodiscard]] Channel& join(const std::string& name, Vigil& listener);
  void leave(Channel& channel, Vigil& listener);

  template <class Visit>
  void for_each_listener(std::string_view name, Visit visit) const {
    if (const auto found = by_name_.find(name); found != by_name_.end()) {
      found->second.listeners_.for_each(visit);
    }
  }

 private:
  friend class Channel;

  Engine& engine_;
  std::map<std::string, Channel, std::less<>> by_name_;
};

}  // namespace redislock::lease
