// Parses YAML and JSON into trees whose values know their line numbers. Use Field, of text/field.h,
// to read a tree.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.h"
#include "base/status.h"

namespace berth {

// A node of the tree. Scalars stay text until a reader asks for a type, so "no" and "1.10" keep
// their spelling.
struct Value {
  enum class Kind { kNull, kScalar, kList, kMap };

  Kind kind = Kind::kNull;
  int line = 0;
  std::string text;
  // A list's items, or a map's keys and values in turn. An alias points to its anchor's value.
  std::vector<const Value*> children;
  bool quoted = false;
};

struct DocumentFile {
  std::string name;
  std::vector<const Value*> documents;  // The root of each document that is not empty.
  // Owns all values.
  std::deque<Value> storage;
};

// Parses YAML or JSON that a person wrote, in any encoding that DecodeTextFile accepts. Resolves
// aliases and "<<" merges, refuses duplicate keys, and enforces the limits in base/limits.h. Errors
// start with "NAME:LINE: ".
Result<std::unique_ptr<const DocumentFile>> ParseDocuments(std::string name,
                                                           std::string_view bytes);
Result<std::unique_ptr<const DocumentFile>> ReadDocuments(const Path& path);
// Parses one document of strict JSON, as programs send it. Its values have no line numbers, and
// keys may repeat.
Result<std::unique_ptr<const DocumentFile>> ParseJson(std::string name, std::string_view text);

}  // namespace berth
