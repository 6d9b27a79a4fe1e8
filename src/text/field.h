// Typed access to parsed YAML and JSON, with errors that say where the problem is.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/document.h"
#include "text/options.h"

namespace berth {

// A value together with its position, so that every error reads "FILE:LINE: jobs[2].cpus: what is
// wrong". A Field is valid for as long as its DocumentFile.
class Field {
 public:
  // One key that a map may have, and the function that reads its value.
  struct Key {
    std::string_view name;
    std::function<Status(const Field&)> read;
    // If true, "key:" with nothing after it is an error, though "key: null" is not.
    bool needs_value = false;
  };
  using Keys = std::vector<Key>;

  // The root of each document.
  static std::vector<Field> DocumentsOf(const DocumentFile& file);

  bool IsList() const { return value_->kind == Value::Kind::kList; }
  bool IsMap() const { return value_->kind == Value::Kind::kMap; }
  bool IsNull() const { return value_->kind == Value::Kind::kNull; }
  bool IsQuoted() const { return value_->quoted; }
  // True for "", [] and {}.
  bool IsEmpty() const { return value_->text.empty() && value_->children.empty(); }
  // Whether it is a map with this key, in any case.
  bool Has(std::string_view key) const;
  // Its key, if it is a member of a map.
  std::string_view key() const { return key_; }

  // The path from the root, such as "jobs[2].cpus".
  const std::string& path() const { return path_; }
  // "FILE:LINE", with the path if it has one.
  std::string Where() const;
  // Puts Where() before the message of an error.
  Status Locate(const Status& status) const {
    return status.ok() ? status : Within(Where(), status);
  }
  // Like Locate, for an error whose message starts with a path below this field, such as "a[2].b:
  // ...". The result has the line of the value at that path.
  Status LocateBelow(const Status& status) const;
  // The error for a member whose key is not one of `known`.
  Status Unknown(std::span<const std::string_view> known) const;
  Status Fail(std::string_view message) const { return Invalid("{}: {}", Where(), message); }

  Result<std::string> Text() const;
  Result<bool> Boolean() const;
  // Calls `parse` with the text, and adds this field's position to any error.
  template <class Parse>
  auto Parsed(Parse parse) const -> decltype(parse(std::string_view())) {
    ASSIGN_OR_RETURN(const std::string text, Text());
    auto result = parse(text);
    if (!result.ok()) return Locate(result.status());
    return result;
  }

  // Null counts as an empty list or map.
  Result<std::vector<Field>> Items() const;
  template <class Visit>
  Status ForEachItem(const Visit& visit) const {
    ASSIGN_OR_RETURN(const std::vector<Field> items, Items());
    for (const Field& item : items) RETURN_IF_ERROR(visit(item));
    return Ok();
  }
  Result<std::vector<Field>> Members() const;
  Result<std::vector<std::string>> Texts() const;  // The items of a list, as text.

  // Calls the reader of each key in a map. Keys match in any case, and "_" matches "-". A null
  // value is skipped. An unknown key is an error that suggests a known one.
  Status Read(const Keys& keys) const;

  // The keys that set `options`, which must outlive them. An option that repeats also accepts a
  // list, or a map whose members are passed as "KEY=value".
  static Keys KeysFor(const Options& options);

 private:
  Field(const DocumentFile& file, const Value& value, std::string path, int line)
      : file_(&file), value_(&value), path_(std::move(path)), line_(line) {}

  Status Expected(std::string_view what) const;
  Status Set(const Option& option) const;

  const DocumentFile* file_;
  const Value* value_;
  std::string path_;
  int line_;
  std::string_view key_;
};

// Readers for Field::Key. Their targets must outlive them.
inline auto Into(std::string& target) {
  return [&target](const Field& field) {
    ASSIGN_OR_RETURN(target, field.Text());
    return Ok();
  };
}

inline auto Keep(std::optional<Field>& target) {
  return [&target](const Field& field) {
    target = field;
    return Ok();
  };
}

// The keys of a file that have no effect, for one warning.
using IgnoredKeys = std::set<std::string, std::less<>>;
// Makes `keys` accept the keys in `names`, which are separated by spaces. Their values are not
// read, and the ones that occur are added to `ignored`.
void Ignore(std::string_view names, IgnoredKeys& ignored, Field::Keys& keys);

// What to do with keys that are not options.
enum class OtherKeys { kRefused, kIgnored };
// Sets `options` from every document of a YAML or JSON file.
Status ReadOptionsFile(const Path& path, const Options& options,
                       OtherKeys others = OtherKeys::kRefused);

}  // namespace berth
