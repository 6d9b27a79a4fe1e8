// The way from other threads into the ResourceManager.
#pragma once

#include "api/yarn/resource_manager.h"
#include "server/engine.h"

namespace berth::yarn {

// Runs functions on the core's thread with the Context of the current core's ResourceManager.
// Copies are cheap, and may be used on any thread.
class Door {
 public:
  // `*current` changes whenever the core is rebuilt, and is read only on the core's thread.
  // `engine` must outlive every copy of the dispatcher.
  Door(Engine& engine, std::shared_ptr<ResourceManager*> current)
      : engine_(&engine), current_(std::move(current)) {}

  // These have the contracts of Engine::Run and Engine::Tell.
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
