/* Checks transforms against their inverses and hulls against Pick's theorem. */
#include "geometry.h"
#include <math.h>
#include <stdio.h>

enum { MAX_POINTS = 100 };
static uint32_t seed = 11;
static int checks, failures;

static void check(int ok, const char *what) {
    checks++;
    if (!ok) failures++, printf("FAILED: %s\n", what);
}

static int close_to(double a, double b) { return fabs(a - b) < 1e-8; }

static int is_at(Vector p, double x, double y, double z) {
    return close_to(p.v[0], x) && close_to(p.v[1], y) && close_to(p.v[2], z);
}

static int32_t random_below(int32_t limit) {
    seed = seed * 1664525u + 1013904223u;
    return (int32_t)(seed >> 16) % limit;
}

static void check_transforms(void) {
    Matrix m, inverse;
    Vector p = {{1, 2, 3}}, eye = {{3, 0, 4}}, origin = {{0, 0, 0}}, up = {{0, 1, 0}};
    matrix_identity(&m);
    matrix_rotate(&m, AXIS_Z, acos(0));
    matrix_scale(&m, 2);
    matrix_translate(&m, eye);
    matrix_apply(&m, &p, 1);
    check(is_at(p, -1, 2, 10), "transform");
    check(matrix_invert(&inverse, &m), "invertible");
    matrix_apply(&inverse, &p, 1);
    check(is_at(p, 1, 2, 3), "inverse");
    matrix_rotate(&m, AXIS_X, 0.3);
    matrix_rotate(&m, AXIS_Y, 1.1);
    check(close_to(matrix_determinant(&m), 8), "determinant");
    printf("determinant %.3f\n", matrix_determinant(&m));
    matrix_scale(&m, 0);
    check(!matrix_invert(&inverse, &m), "singular");
    check(!matrix_look_at(&m, up, origin, up), "degenerate camera");
    check(matrix_look_at(&m, eye, origin, up), "camera");
    matrix_apply(&m, &origin, 1);
    check(is_at(origin, 0, 0, -5), "view");
}

static void check_hull(int count, int32_t extent) {
    Point points[MAX_POINTS], hull[2 * MAX_POINTS];
    long tally[3] = {0};
    for (int i = 0; i < count; i++) {
        points[i].x = random_below(extent);
        points[i].y = random_below(extent);
    }
    int size = hull_build(points, count, hull), escaped = 0;
    for (int i = 0; i < count; i++) escaped += polygon_locate(hull, size, points[i]) == OUTSIDE;
    for (int32_t y = 0; y < extent; y++)
        for (int32_t x = 0; x < extent; x++) tally[polygon_locate(hull, size, (Point){x, y})]++;
    int64_t area = polygon_double_area(hull, size);
    check(!escaped, "hull covers its points");
    check(tally[BOUNDARY] == polygon_boundary_points(hull, size), "boundary points");
    check(area == 2 * tally[INSIDE] + tally[BOUNDARY] - 2, "Pick's theorem");
    printf("hull of %d points: %d corners, double area %ld\n", count, size, (long)area);
}

int main(void) {
    const Point box[] = {{0, 0}, {4, 0}, {4, 3}, {0, 3}};
    check_transforms();
    check_hull(12, 16);
    check_hull(MAX_POINTS, 48);
    check(close_to(polygon_perimeter(box, 4), 14), "perimeter");
    check(close_to(polygon_diameter(box, 4), 5), "diameter");
    check(segments_meet(box[0], box[2], box[1], box[3]), "diagonals cross");
    check(!segments_meet(box[0], box[1], box[2], box[3]), "opposite sides do not");
    printf("geometry: %d checks, %d failed\n", checks, failures);
    return failures != 0;
}
