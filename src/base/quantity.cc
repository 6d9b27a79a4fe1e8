#include "base/quantity.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "base/limits.h"
#include "base/strings.h"

namespace berth {
namespace {

constexpr std::string_view kPrefixes = "KMGTPE";
constexpr size_t kMaxDigits = 200;

// The number `digits` x 10^`exponent`, and the text that follows it.
struct Decimal {
  bool negative = false;
  std::string digits;
  int64_t exponent = 0;
  std::string_view suffix;
};

Decimal ReadDecimal(std::string_view text) {
  Decimal number{.negative = text.starts_with('-')};
  if (number.negative || text.starts_with('+')) text.remove_prefix(1);
  bool after_point = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text[0] == '.' && !after_point) {
      after_point = true;
    } else if (text[0] >= '0' && text[0] <= '9') {
      number.digits += text[0];
      number.exponent -= after_point ? 1 : 0;
    } else {
      break;
    }
  }
  number.suffix = text;
  return number;
}

// Returns `number` x 1024^`binary_power`, rounded up. `text` is for errors.
Result<int64_t> Evaluate(std::string_view text, Decimal number, size_t binary_power) {
  std::string& digits = number.digits;
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return 0;
  if (number.negative) return Invalid("{} is negative", Quoted(text));
  if (digits.size() > kMaxDigits) return Invalid("{} has too many digits", Quoted(text));
  for (; binary_power > 0; --binary_power) {
    int carry = 0;
    for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
      carry += (*digit - '0') * 1024;
      *digit = static_cast<char>('0' + carry % 10);
      carry /= 10;
    }
    if (carry > 0) digits.insert(0, std::to_string(carry));
  }
  const auto whole_digits =
      static_cast<size_t>(std::max<int64_t>(std::ssize(digits) + number.exponent, 0));
  int64_t value = 0;
  for (size_t i = 0; i < whole_digits && value <= limits::kQuantity; ++i) {
    value = value * 10 + (i < digits.size() ? digits[i] - '0' : 0);
  }
  if (digits.find_first_not_of('0', whole_digits) != std::string::npos) ++value;
  if (value > limits::kQuantity) return Invalid("{} is too large", Quoted(text));
  return value;
}

// The power of ten that a suffix stands for: -3 for "m", 6 for "M" or "e6".
std::optional<int64_t> DecimalPower(std::string_view suffix) {
  if (suffix.empty()) return 0;
  if (suffix.size() == 1) {
    const size_t at = std::string_view("num kMGTPE").find(suffix[0]);
    if (at == std::string_view::npos || suffix[0] == ' ') return std::nullopt;
    return (static_cast<int64_t>(at) - 3) * 3;
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  suffix.remove_prefix(suffix[1] == '+' && !suffix.substr(2).starts_with('-') ? 2 : 1);
  return ParseInteger<int32_t>(suffix);
}

}  // namespace

Result<int64_t> ParseKubernetesQuantity(std::string_view text, int decimals) {
  text = Trim(text);
  // Kubernetes reads a quantity without digits, such as "Gi" or ".", as zero.
  Decimal number = ReadDecimal(text);
  number.exponent += decimals;
  const std::string_view suffix = number.suffix;
  if (suffix.size() == 2 && suffix[1] == 'i' &&
      kPrefixes.find(suffix[0]) != std::string_view::npos) {
    return Evaluate(text, number, kPrefixes.find(suffix[0]) + 1);
  }
  const auto power = DecimalPower(suffix);
  if (text.empty() || !power) {
    return Invalid("{} is not a Kubernetes quantity, such as 2, 150m, 64Mi or 1G", Quoted(text));
  }
  number.exponent += *power;
  return Evaluate(text, number, 0);
}

Result<int64_t> ParseCpus(std::string_view text) {
  text = Trim(text);
  Decimal number = ReadDecimal(text);
  // JSON may spell 0.5 as 5e-1.
  const auto power = number.suffix.size() != 1 || number.suffix == "m" ? DecimalPower(number.suffix)
                                                                       : std::nullopt;
  if (number.digits.empty() || !power) {
    return Invalid("{} is not a number of CPUs, such as 2, 0.5 or 500m", Quoted(text));
  }
  number.exponent += *power + 3;
  return Evaluate(text, number, 0);
}

Result<int64_t> ParseBytes(std::string_view text) {
  text = Trim(text);
  const Decimal number = ReadDecimal(text);
  const std::string_view amount = text.substr(0, text.size() - number.suffix.size());
  const std::string unit = Lower(Trim(number.suffix));
  if (!number.digits.empty()) {
    if (unit == "b" || number.negative || text == "0") return Evaluate(text, number, 0);
    if (unit.empty()) {
      return Invalid("{} has no unit; write {}M or {}G", Quoted(text), amount, amount);
    }
    if (Trim(number.suffix) == "m") {
      return Invalid("{} is ambiguous: in Kubernetes m means thousandths; write {}M for mebibytes",
                     Quoted(text), amount);
    }
    const size_t power = Lower(kPrefixes).find(unit[0]);
    const std::string rest = unit.substr(1);
    if (power != std::string::npos &&
        (rest.empty() || rest == "i" || rest == "b" || rest == "ib")) {
      return Evaluate(text, number, power + 1);
    }
  }
  return Invalid("{} is not a size, such as 512M or 4G", Quoted(text));
}

Result<int64_t> ParseCount(std::string_view text) {
  text = Trim(text);
  const Decimal number = ReadDecimal(text);
  if (!number.digits.empty() && !number.suffix.empty()) return ParseBytes(text);
  const size_t whole_digits = number.digits.size() + number.exponent;
  if (number.digits.empty() ||
      number.digits.find_first_not_of('0', whole_digits) != std::string::npos) {
    return Invalid("{} is not a whole number or a size", Quoted(text));
  }
  return Evaluate(text, number, 0);
}

std::string FormatCpus(int64_t millis) {
  if (millis % 1000 == 0) return std::to_string(millis / 1000);
  std::string text = fmt::format("{}.{:03}", millis / 1000, millis % 1000);
  return text.erase(text.find_last_not_of('0') + 1);
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < kKiB) return bytes == 0 ? "0" : fmt::format("{}B", bytes);
  auto amount = static_cast<double>(bytes) / kKiB;
  size_t power = 0;
  for (; amount >= kKiB; ++power) amount /= kKiB;
  return fmt::format("{}{}i", std::round(amount * 10) / 10, kPrefixes[power]);
}

}  // namespace berth
