#include "sim/output/chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/strings.h"

namespace berth::sim {
namespace {

// The plot's edges within a picture of 900 by 420.
constexpr double kLeft = 80;
constexpr double kRight = 720;
constexpr double kTop = 44;
constexpr double kBottom = 364;

// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr std::array<std::string_view, Chart::kColours> kPalette = {
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999"};

std::string Text(double x, double y, std::string_view attributes, std::string_view text) {
  std::string escaped;
  for (const char c : Printable(text)) {
    escaped += c == '<' || c == '>' || c == '&' ? fmt::format("&#{};", static_cast<int>(c))
                                                : std::string(1, c);
  }
  return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x, y, attributes, escaped);
}

// An axis from 0 to a round number, in at most 6 steps of 1, 2 or 5 times a power of ten.
struct Axis {
  explicit Axis(double most) {
    most = most > 0 ? most : 1;
    const double power = std::pow(10, std::floor(std::log10(most / 6)));
    for (const double factor : {10, 5, 2, 1})
      step = most / (factor * power) <= 6 ? factor * power : step;
    steps = static_cast<int>(std::ceil(most / step - 1e-9));
  }
  double Between(double from, double to, double value) const {
    return from + (to - from) * value / (step * steps);
  }

  double step = 1;
  int steps = 1;
};

}  // namespace

std::string Chart::ToSvg() const {
  double most_x = 0;
  double most_y = 0;
  for (const Line& line : lines) {
    for (const auto& [x, y] : line.points) {
      most_x = std::max(most_x, x);
      most_y = std::max(most_y, y);
    }
  }
  const Axis across(most_x);
  const Axis up(most_y);
  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' width='900' height='420' viewBox='0 0 900 420' "
      "font-family='sans-serif' font-size='13'>\n<rect width='900' height='420' fill='white'/>\n";
  svg += Text(kLeft, 26, "font-size='16' font-weight='bold'", title);
  svg += Text((kLeft + kRight) / 2, 408, "text-anchor='middle'", x_label);
  svg += Text(-(kTop + kBottom) / 2, 18, "text-anchor='middle' transform='rotate(-90)'", y_label);
  for (int tick = 0; tick <= across.steps; ++tick) {
    const double value = tick * across.step;
    svg += Text(across.Between(kLeft, kRight, value), kBottom + 20, "text-anchor='middle'",
                fmt::format("{:.9g}", value));
  }
  for (int tick = 0; tick <= up.steps; ++tick) {
    const double y = up.Between(kBottom, kTop, tick * up.step);
    svg += fmt::format("<path d='M{} {:.1f}H{}' stroke='#ddd'/>\n", kLeft, y, kRight);
    svg += Text(kLeft - 8, y + 4, "text-anchor='end'", fmt::format("{:.9g}", tick * up.step));
  }

  double legend = kTop;
  for (const Line& line : lines) {
    const std::string_view colour = kPalette.at(line.colour % kColours);
    svg += fmt::format("<polyline fill='none' stroke='{}' stroke-width='1.5'{} points='", colour,
                       line.dashed ? " stroke-dasharray='4 4'" : "");
    for (const auto& [x, y] : line.points) {
      svg += fmt::format("{:.1f},{:.1f} ", across.Between(kLeft, kRight, x),
                         up.Between(kBottom, kTop, y));
    }
    svg += "'/>\n";
    if (line.name.empty()) continue;
    legend += 20;
    svg += fmt::format("<path d='M{} {}h18' stroke='{}' stroke-width='3'/>\n", kRight + 16,
                       legend - 4, colour);
    svg += Text(kRight + 40, legend, "", line.name);
  }
  return svg + "</svg>\n";
}

}  // namespace berth::sim
