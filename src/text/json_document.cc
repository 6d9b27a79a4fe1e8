// Implements ParseJson of text/document.h.
#include <boost/json/basic_parser_impl.hpp>

#include "base/limits.h"
#include "text/document.h"

namespace berth {
namespace {

namespace json = boost::json;

// The handler for Boost.JSON's event parser. Numbers are kept as text, so that none is rounded.
class TreeBuilder {
 public:
  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_key_size = SIZE_MAX;
  static constexpr size_t max_string_size = SIZE_MAX;
  using Error = json::error_code;
  using Text = json::string_view;

  explicit TreeBuilder(DocumentFile& file) : file_(file) {}

  bool on_document_begin(Error& /*error*/) { return true; }
  bool on_document_end(Error& /*error*/) { return true; }
  bool on_comment_part(Text /*text*/, Error& /*error*/) { return true; }
  bool on_comment(Text /*text*/, Error& /*error*/) { return true; }
  bool on_object_begin(Error& error) { return Add(Value::Kind::kMap, "", error); }
  bool on_array_begin(Error& error) { return Add(Value::Kind::kList, "", error); }
  bool on_object_end(size_t /*size*/, Error& /*error*/) { return Close(); }
  bool on_array_end(size_t /*size*/, Error& /*error*/) { return Close(); }
  bool on_key_part(Text text, size_t /*size*/, Error& /*error*/) { return Gather(text); }
  bool on_string_part(Text text, size_t /*size*/, Error& /*error*/) { return Gather(text); }
  bool on_number_part(Text text, Error& /*error*/) { return Gather(text); }
  bool on_key(Text text, size_t /*size*/, Error& error) { return Scalar(text, error, true); }
  bool on_string(Text text, size_t /*size*/, Error& error) { return Scalar(text, error, true); }
  bool on_int64(int64_t /*value*/, Text text, Error& error) { return Scalar(text, error); }
  bool on_uint64(uint64_t /*value*/, Text text, Error& error) { return Scalar(text, error); }
  bool on_double(double /*value*/, Text text, Error& error) { return Scalar(text, error); }
  bool on_bool(bool value, Error& error) { return Scalar(value ? "true" : "false", error); }
  bool on_null(Error& error) { return Add(Value::Kind::kNull, "", error); }

 private:
  bool Gather(Text text) {
    gathered_ += std::string_view(text);
    return true;
  }

  bool Scalar(Text text, Error& error, bool quoted = false) {
    return Add(Value::Kind::kScalar, text, error, quoted);
  }

  bool Add(Value::Kind kind, Text text, Error& error, bool quoted = false) {
    Gather(text);
    Value& value =
        file_.storage.emplace_back(Value{kind, 0, std::exchange(gathered_, {}), {}, quoted});
    (open_.empty() ? file_.documents : open_.back()->children).push_back(&value);
    if (kind == Value::Kind::kMap || kind == Value::Kind::kList) open_.push_back(&value);
    if (file_.storage.size() > limits::kDocumentValues) error = json::error::array_too_large;
    return !error;
  }

  bool Close() {
    open_.pop_back();
    return true;
  }

  DocumentFile& file_;
  std::vector<Value*> open_;
  std::string gathered_;
};

}  // namespace

Result<std::unique_ptr<const DocumentFile>> ParseJson(std::string name, std::string_view text) {
  if (text.starts_with("\uFEFF")) text.remove_prefix(3);
  auto file = std::make_unique<DocumentFile>(DocumentFile{.name = std::move(name)});
  json::parse_options options;
  options.max_depth = limits::kNesting;
  json::basic_parser<TreeBuilder> parser(options, *file);
  json::error_code error;
  const size_t read = parser.write_some(/*more=*/false, text.data(), text.size(), error);
  if (!error && read < text.size()) error = json::error::extra_data;
  if (error == json::error::array_too_large) {
    return Invalid("{}: it has more than the limit of {} values", file->name,
                   limits::kDocumentValues);
  }
  if (error)
    return Invalid("{}: this is not valid JSON: {} at byte {}", file->name, error.message(), read);
  return file;
}

}  // namespace berth
