// Draws line charts as SVG.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace berth::sim {

// A line chart whose axes start at 0. All text is escaped, so it may come from users.
struct Chart {
  struct Line {
    std::string name;  // Shown in the legend. A line without a name has no entry there.
    std::vector<std::pair<double, double>> points;
    size_t colour = 0;
    bool dashed = false;
  };

  static constexpr size_t kColours = 8;

  std::string ToSvg() const;

  std::string title;
  std::string x_label;
  std::string y_label;
  std::vector<Line> lines;
};

}  // namespace berth::sim
