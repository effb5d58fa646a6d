// Boolean operations, offsets and Minkowski sums of random polygons.
#include <cmath>

#include "../embedded/embedded.h"
#include "src/clipper.hpp"

using namespace ClipperLib;

static Path make_polygon(int vertex_count, uint32_t extent) {
    Path path(vertex_count);
    for (IntPoint &point : path) point.X = random_below(extent), point.Y = random_below(extent);
    return path;
}

// Returns the area.
static double record_paths(const Paths &paths) {
    double area = 0;
    for (const Path &path : paths) {
        record_bytes(path.data(), path.size() * sizeof(IntPoint));
        record(PointInPolygon(IntPoint(50000, 50000), path));
        area += Area(path);
    }
    return area;
}

int main() {
    for (int round = 0; round < 6; round++) {
        Clipper clipper(random_below(8) & ~ioReverseSolution);
        clipper.AddPath(make_polygon(12, 100000), ptSubject, true);
        clipper.AddPaths({make_polygon(9, 100000), make_polygon(5, 100000)}, ptClip, true);
        Paths result, other;
        double areas[4];
        for (ClipType type : {ctIntersection, ctUnion, ctDifference, ctXor}) {
            REQUIRE(clipper.Execute(type, result, round % 2 ? pftNonZero : pftEvenOdd));
            areas[type] = record_paths(result);
        }
        REQUIRE(std::fabs(areas[ctUnion] - areas[ctIntersection] - areas[ctXor]) < 0.001 * areas[ctUnion]);

        SimplifyPolygons(result);
        CleanPolygons(result);
        ClipperOffset offset;
        offset.AddPaths(result, JoinType(round % 3), etClosedPolygon);
        offset.Execute(other, 500);
        REQUIRE(record_paths(other) > areas[ctXor]);
        MinkowskiSum(make_polygon(3, 1000), result, other, true);
        record_paths(other);

        PolyTree tree;
        clipper.AddPath(make_polygon(6, 100000), ptSubject, false);
        REQUIRE(clipper.Execute(ctIntersection, tree));
        OpenPathsFromPolyTree(tree, other);
        record_paths(other);
    }
    return report();
}
