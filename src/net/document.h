// YAML and JSON files as trees that remember their lines. Read them through net/field.h.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "base/status.h"

namespace berth {

// Scalars stay text until a reader says what it expects, so "no" and "1.10" keep their spelling.
struct Value {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  int line = 0;
  std::string text;
  // Of a map, keys and values in turn. An alias points to the value of its anchor.
  std::vector<const Value*> children;
  bool quoted = false;
};

struct DocumentFile {
  std::string name;
  std::vector<const Value*> documents;  // Without the empty ones.
  std::deque<Value> storage;
};

// Takes the encodings of DecodeTextFile, resolves aliases and "<<" merges, refuses repeated keys,
// and keeps to the limits in base/limits.h. Errors start with "NAME:LINE: ".
Result<std::unique_ptr<const DocumentFile>> ParseDocuments(std::string name,
                                                           std::string_view bytes);
Result<std::unique_ptr<const DocumentFile>> ReadDocuments(const Path& path);
// One document of strict JSON, as programs send it. It has no lines, and keys may repeat.
Result<std::unique_ptr<const DocumentFile>> ParseJson(std::string name, std::string_view text);

}  // namespace berth
