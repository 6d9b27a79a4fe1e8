#pragma once

#include <string>
#include <utility>
#include <vector>

namespace berth::sim {

// Lines over axes that start at 0. Any text is safe in it.
struct Chart {
  struct Line {
    std::string name;  // For the legend, which leaves out lines without one.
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
