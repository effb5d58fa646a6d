// Lays out a row of boxes under linear constraints, resizes the window, and removes preferences.
#include <cmath>
#include <string>
#include <vector>

#include "../embedded/embedded.h"
#include "kiwi/kiwi.h"

namespace {
constexpr double MIN_WIDTH = 10, GAP = 4, TOLERANCE = 1e-6;

struct Box {
    kiwi::Variable left, width;
};

void check_layout(const std::vector<Box> &boxes, double window_width) {
    double edge = 0;
    for (const Box &box : boxes) {
        REQUIRE(box.left.value() > edge - TOLERANCE && box.width.value() > MIN_WIDTH - TOLERANCE);
        edge = box.left.value() + box.width.value() + GAP;
    }
    REQUIRE(std::abs(edge - GAP - window_width) < TOLERANCE);
}

double compute_cost(const std::vector<kiwi::Constraint> &preferences) {
    double cost = 0;
    for (const kiwi::Constraint &preference : preferences)
        if (preference.violated()) cost += preference.strength() * std::abs(preference.expression().value());
    return cost;
}
}  // namespace

int main() {
    kiwi::Solver solver;
    kiwi::Variable window_width("window");
    std::vector<Box> boxes(10 + random_below(20));
    std::vector<kiwi::Constraint> preferences;
    kiwi::Expression edge(0.0);
    for (const Box &box : boxes) {
        solver.addConstraint(box.left >= edge);
        solver.addConstraint(box.width >= MIN_WIDTH);
        // Each preference has its own strength and one variable. With ties or coupled widths, the solver can cycle.
        double width = 20 + random_below(60);
        preferences.push_back((box.width == width) | (preferences.size() + 1.0));
        if (random_below(2)) preferences.push_back((box.width <= 2 * width) | (preferences.size() + 1.0));
        edge = box.left + box.width + GAP;
    }
    solver.addConstraint(edge - GAP == window_width);
    for (const kiwi::Constraint &preference : preferences) solver.addConstraint(preference);
    solver.addEditVariable(window_width, kiwi::strength::medium);
    for (; !preferences.empty(); preferences.pop_back()) {
        double suggested_width = boxes.size() * (MIN_WIDTH + GAP) + random_below(2000);
        solver.suggestValue(window_width, suggested_width);
        solver.updateVariables();
        check_layout(boxes, suggested_width);
        record(std::lround(compute_cost(preferences)));
        solver.removeConstraint(preferences.back());
        REQUIRE(!solver.hasConstraint(preferences.back()));
    }
    try {
        solver.addConstraint(boxes.front().width <= MIN_WIDTH / 2);
    } catch (const kiwi::UnsatisfiableConstraint &) {
        return report();
    }
    return 1;
}
