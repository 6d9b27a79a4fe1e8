// Helpers for unit tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "base/os/files.h"
#include "base/os/system.h"

namespace berth {

inline std::string ErrorOf(const Status& status) {
  return status.ok() ? "(no error)" : std::string(MessageOf(status));
}
template <class T>
std::string ErrorOf(const Result<T>& result) {
  return ErrorOf(result.status());
}

// A temporary folder, which is deleted with its contents when this object is destroyed.
class ScratchFolder {
 public:
  ScratchFolder() { std::filesystem::create_directory(path_); }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const Path& path() const { return path_; }

 private:
  Path path_ = Path(testing::TempDir()) / ("berth-" + RandomHex(8));
};

}  // namespace berth

#define EXPECT_ERROR(result, text) EXPECT_THAT(::berth::ErrorOf(result), testing::HasSubstr(text))
#define ASSERT_OK(result) ASSERT_EQ(::berth::ErrorOf(result), "(no error)")
