// The way from other threads into the ResourceManager.
#pragma once

#include "api/yarn/resource_manager/resource_manager.h"
#include "server/engine/engine.h"

namespace berth::yarn {

// Runs functions on the core's thread with the Context of the current core's ResourceManager.
// Copies are cheap, and may be used on any thread.
class Dispatcher {
 public:
  // `*current` changes whenever the core is rebuilt, and is read only on the core's thread.
  // `engine` must outlive every copy of the dispatcher.
  Dispatcher(Engine& engine, std::shared_ptr<ResourceManager*> current)
      : engine_(&engine), current_(std::move(current)) {}

  // These have the contracts of Engine::Run and Engine::Tell.
  template <class T>
  void Run(std::function<Result<T>(Context&)> command, Reply<T> reply, size_t bytes = 0) const {
    engine_->Run<T>([dispatcher = *this, command = std::move(command)](
                        Core& core) { return command(dispatcher.Enter(core)); },
                    std::move(reply), bytes);
  }
  void Tell(std::function<void(Context&)> input) const {
    engine_->Tell([dispatcher = *this, input = std::move(input)](Core& core) {
      input(dispatcher.Enter(core));
    });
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
