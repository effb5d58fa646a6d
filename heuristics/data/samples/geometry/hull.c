/* Convex hulls and polygon measurements with exact integer predicates. */
#include "geometry.h"
#include <math.h>

static int64_t turn(Point a, Point b, Point c) {
    return (int64_t)(b.x - a.x) * (c.y - a.y) - (int64_t)(b.y - a.y) * (c.x - a.x);
}

static int side(Point a, Point b, Point c) {
    int64_t t = turn(a, b, c);
    return (t > 0) - (t < 0);
}

static int precedes(Point a, Point b) { return a.x != b.x ? a.x < b.x : a.y < b.y; }
static int between(int32_t a, int32_t b, int32_t x) { return a < b ? a <= x && x <= b : b <= x && x <= a; }
static int32_t gap(int32_t a, int32_t b) { return a < b ? b - a : a - b; }
static Point after(const Point *polygon, int count, int i) { return polygon[i + 1 == count ? 0 : i + 1]; }

static int on_segment(Point a, Point b, Point p) {
    return side(a, b, p) == 0 && between(a.x, b.x, p.x) && between(a.y, b.y, p.y);
}

static double distance(Point a, Point b) {
    double dx = gap(a.x, b.x), dy = gap(a.y, b.y);
    return sqrt(dx * dx + dy * dy);
}

static void insertion_pass(Point *points, int count, int stride) {
    for (int i = stride; i < count; i++) {
        Point p = points[i];
        int j = i;
        for (; j >= stride && precedes(p, points[j - stride]); j -= stride) points[j] = points[j - stride];
        points[j] = p;
    }
}

static int extend(Point *hull, int size, int keep, Point p) {
    while (size > keep && side(hull[size - 2], hull[size - 1], p) <= 0) size--;
    hull[size] = p;
    return size + 1;
}

int hull_build(Point *points, int count, Point *hull) {
    int size = 0;
    if (count < 3) return 0;
    insertion_pass(points, count, 7);
    insertion_pass(points, count, 1);
    for (int i = 0; i < count; i++) size = extend(hull, size, 1, points[i]);
    for (int i = count - 2, lower = size; i >= 0; i--) size = extend(hull, size, lower, points[i]);
    return size > 3 ? size - 1 : 0;
}

Location polygon_locate(const Point *polygon, int count, Point p) {
    int inside = 0;
    for (int i = 0; i < count; i++) {
        Point a = polygon[i], b = after(polygon, count, i);
        if (on_segment(a, b, p)) return BOUNDARY;
        if ((a.y > p.y) != (b.y > p.y) && (side(a, b, p) > 0) == (b.y > a.y)) inside = !inside;
    }
    return inside ? INSIDE : OUTSIDE;
}

int64_t polygon_double_area(const Point *polygon, int count) {
    int64_t sum = 0;
    for (int i = 2; i < count; i++) sum += turn(polygon[0], polygon[i - 1], polygon[i]);
    return sum;
}

static int32_t gcd(int32_t a, int32_t b) { return b ? gcd(b, a % b) : a; }

int64_t polygon_boundary_points(const Point *polygon, int count) {
    int64_t sum = 0;
    for (int i = 0; i < count; i++) {
        Point next = after(polygon, count, i);
        sum += gcd(gap(polygon[i].x, next.x), gap(polygon[i].y, next.y));
    }
    return sum;
}

double polygon_perimeter(const Point *polygon, int count) {
    double sum = 0;
    for (int i = 0; i < count; i++) sum += distance(polygon[i], after(polygon, count, i));
    return sum;
}

double polygon_diameter(const Point *polygon, int count) {
    double best = 0;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i; j++) best = fmax(best, distance(polygon[i], polygon[j]));
    return best;
}

int segments_meet(Point a, Point b, Point c, Point d) {
    if (side(a, b, c) * side(a, b, d) < 0 && side(c, d, a) * side(c, d, b) < 0) return 1;
    return on_segment(a, b, c) || on_segment(a, b, d) || on_segment(c, d, a) || on_segment(c, d, b);
}
