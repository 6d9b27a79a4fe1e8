#include "text/document.h"

#include <absl/container/flat_hash_set.h>
#include <yaml.h>

#include <algorithm>

#include "base/quantity.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace berth {
namespace {

std::string_view TextOf(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

// JSON writes a character above U+FFFF as two \u escapes, a surrogate pair, which libyaml refuses.
// This rewrites each pair as one \U escape. libyaml reads the rest of JSON as it is.
std::string JoinSurrogates(std::string text) {
  const std::string_view start = Trim(text);
  if (!start.starts_with('{') && !start.starts_with('[')) return text;
  const auto escape_at = [&](size_t at) -> std::optional<uint16_t> {
    if (at + 6 > text.size() || text.compare(at, 2, "\\u") != 0) return std::nullopt;
    return ParseInteger<uint16_t>(std::string_view(text).substr(at + 2, 4), 16);
  };
  std::string joined;
  joined.reserve(text.size());
  for (size_t at = 0; at < text.size();) {
    const auto high = text[at] == '\\' ? escape_at(at) : std::nullopt;
    const auto low = high ? escape_at(at + 6) : std::nullopt;
    if (const auto code_point = high && low ? DecodeSurrogatePair(*high, *low) : std::nullopt) {
      joined += fmt::format("\\U{:08x}", *code_point);
      at += 12;
    } else {
      const size_t length = text[at] == '\\' ? 2 : 1;
      joined.append(text, at, length);
      at += length;
    }
  }
  return joined;
}

// Builds the trees from libyaml's events, without recursion.
class Builder {
 public:
  explicit Builder(DocumentFile& file) : file_(file) {}

  Status Take(const yaml_event_t& event) {
    line_ = static_cast<int>(event.start_mark.line) + 1;
    switch (event.type) {
      case YAML_SCALAR_EVENT: return Scalar(event);
      case YAML_SEQUENCE_START_EVENT:
        return Open(Value::Kind::kList, TextOf(event.data.sequence_start.anchor));
      case YAML_MAPPING_START_EVENT:
        return Open(Value::Kind::kMap, TextOf(event.data.mapping_start.anchor));
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT: return Close();
      case YAML_ALIAS_EVENT: return Alias(TextOf(event.data.alias.anchor));
      default: return Ok();
    }
  }

  Status Fail(int line, std::string_view message) const {
    return Invalid("{}:{}: {}", file_.name, line, message);
  }

 private:
  // The size that a value would have with its aliases expanded. Limiting it stops a small file from
  // expanding exponentially.
  struct ExpandedSize {
    size_t values = 0;
    size_t bytes = 0;
  };
  struct Anchored {
    const Value* value = nullptr;
    ExpandedSize size;
  };
  struct Unfinished {
    Value* value;
    std::string anchor;
    ExpandedSize before;
  };

  Status Grow(ExpandedSize size) {
    total_.values += size.values;
    total_.bytes += size.bytes;
    if (total_.values <= limits::kDocumentValues && total_.bytes <= limits::kExpandedBytes) {
      return Ok();
    }
    return Fail(line_, fmt::format("with its aliases expanded, the file is over the limit of {} "
                                   "values or {}",
                                   limits::kDocumentValues, FormatBytes(limits::kExpandedBytes)));
  }

  void Attach(const Value& value, std::string_view anchor, ExpandedSize size) {
    if (!anchor.empty()) anchors_[std::string(anchor)] = {&value, size};
    if (!open_.empty()) {
      open_.back().value->children.push_back(&value);
    } else if (value.kind != Value::Kind::kNull) {
      file_.documents.push_back(&value);
    }
  }

  Status Scalar(const yaml_event_t& event) {
    const auto& scalar = event.data.scalar;
    const std::string_view text(reinterpret_cast<const char*>(scalar.value), scalar.length);
    const bool null = scalar.plain_implicit != 0 &&
                      (text.empty() || text == "~" || (text.size() == 4 && Lower(text) == "null"));
    const ExpandedSize size{1, text.size()};
    Attach(file_.storage.emplace_back(Value{null ? Value::Kind::kNull : Value::Kind::kScalar,
                                            line_,
                                            std::string(text),
                                            {},
                                            scalar.style != YAML_PLAIN_SCALAR_STYLE}),
           TextOf(scalar.anchor), size);
    return Grow(size);
  }

  Status Alias(std::string_view anchor) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) return Fail(line_, "there is no anchor " + Quoted(anchor));
    Attach(*found->second.value, "", {});
    return Grow(found->second.size);
  }

  Status Open(Value::Kind kind, std::string_view anchor) {
    if (open_.size() == limits::kNesting) {
      return Fail(line_, fmt::format("nesting is deeper than the limit of {}", limits::kNesting));
    }
    open_.push_back({&file_.storage.emplace_back(Value{kind, line_}), std::string(anchor), total_});
    return Grow({1, 0});
  }

  Status Close() {
    const Unfinished done = std::move(open_.back());
    open_.pop_back();
    if (done.value->kind == Value::Kind::kMap) RETURN_IF_ERROR(FinishMap(*done.value));
    Attach(*done.value, done.anchor,
           {total_.values - done.before.values, total_.bytes - done.before.bytes});
    return Ok();
  }

  Status FinishMap(Value& map) const {
    const std::vector<const Value*> written = std::exchange(map.children, {});
    absl::flat_hash_set<std::string_view, StringHash> keys;
    std::vector<const Value*> merged;
    for (size_t i = 0; i < written.size(); i += 2) {
      const Value& key = *written[i];
      const Value& value = *written[i + 1];
      if (key.kind == Value::Kind::kList || key.kind == Value::Kind::kMap) {
        return Fail(key.line, "a key must be plain text");
      }
      if (!keys.insert(key.text).second) {
        return Fail(key.line, fmt::format("the key {} appears twice", Quoted(key.text)));
      }
      if (key.text != "<<") {
        map.children.insert(map.children.end(), {&key, &value});
      } else {
        merged = value.kind == Value::Kind::kList ? value.children : std::vector{&value};
      }
    }
    for (const Value* source : merged) {
      if (source->kind != Value::Kind::kMap) return Fail(map.line, "only maps can be merged by <<");
      for (size_t i = 0; i < source->children.size(); i += 2) {
        if (!keys.insert(source->children[i]->text).second) continue;
        map.children.insert(map.children.end(), {source->children[i], source->children[i + 1]});
      }
    }
    return Ok();
  }

  DocumentFile& file_;
  int line_ = 0;
  ExpandedSize total_;
  std::vector<Unfinished> open_;
  StringMap<Anchored> anchors_;
};

// Advice on common mistakes from pasting and editors, found on the line of an error (index `at`) or
// the two before it. Empty if there is none.
std::string HintFor(const std::vector<std::string_view>& lines, size_t at) {
  for (size_t back = 0; back <= std::min<size_t>(at, 2); ++back) {
    const std::string_view line = lines[at - back];
    const std::string_view indent = line.substr(0, line.find_first_not_of(" \t"));
    const size_t number = at - back + 1;
    if (line.find(kNoBreakSpace) != std::string_view::npos) {
      return fmt::format("line {} has a no-break space; use a plain one", number);
    }
    if (Trim(line).starts_with("```"))
      return fmt::format("remove the Markdown fence on line {}", number);
    if (Trim(line).starts_with("//"))
      return fmt::format("start the comment on line {} with #", number);
    if (back == 0 && indent.find('\t') != std::string_view::npos)
      return "indent with spaces, not tabs";
  }
  return "";
}

// Advice for a value that YAML takes for syntax, such as @daily, */5 or 'echo a: b'. Empty if the
// error is of another kind.
std::string QuotingHintFor(const yaml_parser_t& parser, std::string_view line) {
  if (parser.error != YAML_SCANNER_ERROR) return "";
  if (parser.context == nullptr) {
    return line.find(": ") != line.rfind(": ") ? "put a value that holds ': ' in quotes" : "";
  }
  const size_t start = parser.context_mark.column;
  if (parser.context_mark.line != parser.problem_mark.line || start >= line.size() ||
      std::string_view("@`%*&!|>").find(line[start]) == std::string_view::npos)
    return "";
  return fmt::format("put a value that starts with {} in quotes", line[start]);
}

Status SyntaxError(const yaml_parser_t& parser, std::string_view text, const Builder& builder) {
  std::string message = fmt::format("this is not valid YAML or JSON: {}", parser.problem);
  if (parser.error == YAML_READER_ERROR) {
    const auto line = std::ranges::count(text.substr(0, parser.problem_offset), '\n') + 1;
    return builder.Fail(static_cast<int>(line), message);
  }
  const std::vector<std::string_view> lines = Split(text, '\n');
  const size_t line = std::min(parser.problem_mark.line, lines.size() - 1);
  std::string hint = HintFor(lines, line);
  if (hint.empty()) hint = QuotingHintFor(parser, lines[line]);
  if (!hint.empty()) {
    message += "; " + hint;
  } else if (parser.context != nullptr) {
    message += fmt::format(" ({} from line {})", parser.context, parser.context_mark.line + 1);
  }
  return builder.Fail(static_cast<int>(line) + 1, message);
}

}  // namespace

Result<std::unique_ptr<const DocumentFile>> ParseDocuments(std::string name,
                                                           std::string_view bytes) {
  Result<std::string> decoded = DecodeTextFile(bytes);
  if (!decoded.ok()) return Invalid("{}:{}", name, MessageOf(decoded.status()));
  const std::string text = JoinSurrogates(*std::move(decoded));

  auto file = std::make_unique<DocumentFile>(DocumentFile{.name = std::move(name)});
  Builder builder(*file);
  yaml_parser_t parser;
  BERTH_CHECK(yaml_parser_initialize(&parser) == 1);
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> owner(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()),
                               text.size());
  for (bool ended = false; !ended;) {
    yaml_event_t event;
    if (yaml_parser_parse(&parser, &event) == 0) return SyntaxError(parser, text, builder);
    ended = event.type == YAML_STREAM_END_EVENT;
    const Status status = builder.Take(event);
    yaml_event_delete(&event);
    RETURN_IF_ERROR(status);
  }
  return file;
}

Result<std::unique_ptr<const DocumentFile>> ReadDocuments(const Path& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  return ParseDocuments(path.string(), bytes);
}

}  // namespace berth
