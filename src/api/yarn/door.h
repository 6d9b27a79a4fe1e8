#pragma once

#include "api/yarn/resource_manager.h"
#include "server/engine.h"

namespace berth::yarn {

// Takes calls from any thread to the resource manager of the current core.
class Door {
 public:
  // `current` is only for the core's thread.
  Door(Engine& engine, std::shared_ptr<ResourceManager*> current)
      : engine_(&engine), current_(std::move(current)) {}

  // These are as Engine's.
  template <class T>
  void Run(std::function<Result<T>(Context&)> command, Reply<T> reply, size_t bytes = 0) const {
    engine_->Run<T>([door = *this, command = std::move(command)](
                        Core& core) { return command(door.Enter(core)); },
                    std::move(reply), bytes);
  }
  void Tell(std::function<void(Context&)> input) const {
    engine_->Tell(
        [door = *this, input = std::move(input)](Core& core) { input(door.Enter(core)); });
  }

 private:
  Context& Enter(Core& core) const {
    core.front_ends().CatchUp();
    return (*current_)->context();
  }

  Engine* engine_;
  std::shared_ptr<ResourceManager*> current_;
};

}  // namespace berth::yarn
