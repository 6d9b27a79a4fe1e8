#include "text/field.h"

#include <algorithm>

#include "base/strings.h"

namespace berth {
namespace {

bool SameKey(std::string_view a, std::string_view b) {
  const auto fold = [](char c) {
    return c == '_' ? '-' : std::tolower(static_cast<unsigned char>(c));
  };
  return std::ranges::equal(a, b, {}, fold, fold);
}

}  // namespace

std::vector<Field> Field::DocumentsOf(const DocumentFile& file) {
  std::vector<Field> fields;
  fields.reserve(file.documents.size());
  for (const Value* value : file.documents) fields.push_back(Field(file, *value, "", value->line));
  return fields;
}

bool Field::Has(std::string_view key) const {
  for (size_t i = 0; IsMap() && i < value_->children.size(); i += 2) {
    if (SameKey(value_->children[i]->text, key)) return true;
  }
  return false;
}

std::string Field::Where() const {
  const std::string line = line_ > 0 ? fmt::format(":{}", line_) : "";
  return fmt::format("{}{}{}{}", file_->name, line, path_.empty() ? "" : ": ", path_);
}

Status Field::LocateBelow(const Status& status) const {
  if (status.ok()) return status;
  Field place = *this;
  std::string rest = "." + std::string(MessageOf(status));
  for (bool deeper = true; deeper;) {
    deeper = false;
    for (const Field& child :
         (place.IsList() ? place.Items() : place.Members()).value_or(std::vector<Field>())) {
      const std::string step =
          place.IsList() ? child.path_.substr(place.path_.size()) : fmt::format(".{}", child.key_);
      deeper = rest.size() > step.size() && SameKey(step, rest.substr(0, step.size())) &&
               std::string_view(".[:").find(rest[step.size()]) != std::string_view::npos;
      if (!deeper) continue;
      rest.erase(0, step.size());
      place = child;
      break;
    }
  }
  return Error(status.code(), "{}: {}", place.Where(),
               Trim(std::string_view(rest).substr(rest[0] == '[' ? 0 : 1)));
}

Status Field::Unknown(std::span<const std::string_view> known) const {
  const std::string suggestion = Suggestion(key_, known);
  return Fail("unknown key" + (suggestion.empty()
                                   ? fmt::format("; the keys are {}", fmt::join(known, ", "))
                                   : suggestion));
}

Status Field::Expected(std::string_view what) const {
  std::string found = Quoted(value_->text);
  if (IsList()) found = "a list";
  if (IsMap()) found = "a map";
  return Fail(fmt::format("expected {}, but found {}", what, found));
}

Result<std::string> Field::Text() const {
  if (IsList() || IsMap()) return Expected("one value");
  return value_->text;
}

Result<bool> Field::Boolean() const {
  const std::string word = Lower(value_->text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return Expected("true or false");
}

Result<std::vector<Field>> Field::Items() const {
  if (!IsList() && value_->kind != Value::Kind::kNull) return Expected("a list");
  std::vector<Field> items;
  items.reserve(value_->children.size());
  for (const Value* item : value_->children) {
    items.push_back(Field(*file_, *item, fmt::format("{}[{}]", path_, items.size()), item->line));
  }
  return items;
}

Result<std::vector<Field>> Field::Members() const {
  if (!IsMap() && value_->kind != Value::Kind::kNull) return Expected("keys and values");
  std::vector<Field> members;
  for (size_t i = 0; i < value_->children.size(); i += 2) {
    const Value& key = *value_->children[i];
    const std::string name = Printable(std::string_view(key.text).substr(0, 100));
    members.push_back(Field(*file_, *value_->children[i + 1],
                            path_.empty() ? name : path_ + "." + name, key.line));
    members.back().key_ = key.text;
  }
  return members;
}

Result<std::vector<std::string>> Field::Texts() const {
  ASSIGN_OR_RETURN(const auto items, Items());
  std::vector<std::string> texts;
  for (const Field& item : items) {
    ASSIGN_OR_RETURN(texts.emplace_back(), item.Text());
  }
  return texts;
}

Status Field::Read(const Keys& keys) const {
  ASSIGN_OR_RETURN(const auto members, Members());
  std::vector<bool> seen(keys.size());
  for (const Field& member : members) {
    const auto key =
        std::ranges::find_if(keys, [&](const Key& key) { return SameKey(key.name, member.key_); });
    if (key == keys.end()) {
      std::vector<std::string_view> known;
      for (const Key& each : keys) known.push_back(each.name);
      return member.Unknown(known);
    }
    if (seen[key - keys.begin()]) return member.Fail("this key appears twice");
    seen[key - keys.begin()] = true;
    if (member.value_->kind != Value::Kind::kNull) {
      RETURN_IF_ERROR(key->read(member));
    } else if (key->needs_value && member.IsEmpty()) {
      return member.Fail("the value is missing");
    }
  }
  return Ok();
}

Status Field::Set(const Option& option) const {
  if (option.is_switch()) {
    ASSIGN_OR_RETURN(const bool on, Boolean());
    return Locate(option.set(on ? "true" : "false"));
  }
  if (!option.repeats && option.value_is_list() && IsList()) {
    ASSIGN_OR_RETURN(const auto texts, Texts());
    return Locate(option.set(fmt::to_string(fmt::join(texts, ","))));
  }
  if (!option.repeats || (!IsList() && !IsMap())) {
    ASSIGN_OR_RETURN(const std::string text, Text());
    return Locate(option.set(text));
  }
  ASSIGN_OR_RETURN(const auto parts, IsList() ? Items() : Members());
  for (const Field& part : parts) {
    ASSIGN_OR_RETURN(const std::string text, part.Text());
    if (part.key_.find('=') != std::string_view::npos) return part.Fail("a name cannot hold '='");
    RETURN_IF_ERROR(
        part.Locate(option.set(IsList() ? text : fmt::format("{}={}", part.key_, text))));
  }
  return Ok();
}

Field::Keys Field::KeysFor(const Options& options) {
  Keys keys;
  for (const Option& option : options) {
    keys.push_back({option.name, [&option](const Field& field) { return field.Set(option); },
                    !option.repeats});
  }
  return keys;
}

void Ignore(std::string_view names, IgnoredKeys& ignored, Field::Keys& keys) {
  for (const std::string_view name : Split(names, ' ')) {
    keys.push_back({name, [name, &ignored](const Field& /*field*/) {
                      ignored.emplace(name);
                      return Ok();
                    }});
  }
}

Status ReadOptionsFile(const Path& path, const Options& options, OtherKeys others) {
  ASSIGN_OR_RETURN(const auto file, ReadDocuments(path));
  for (const Field& document : Field::DocumentsOf(*file)) {
    Field::Keys keys = Field::KeysFor(options);
    if (others == OtherKeys::kIgnored) {
      // Add a reader that does nothing for every member. The options come earlier, and so win.
      for (const Field& member : document.Members().value_or(std::vector<Field>()))
        keys.push_back({member.key(), [](const Field& /*field*/) { return Ok(); }});
    }
    RETURN_IF_ERROR(document.Read(keys));
  }
  return Ok();
}

}  // namespace berth
