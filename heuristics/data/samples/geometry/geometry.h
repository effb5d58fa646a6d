/* 4x4 transforms in floating point and exact polygon algorithms on an integer grid. */
#ifndef GEOMETRY_H
#define GEOMETRY_H
#include <stdint.h>

typedef struct { double v[3]; } Vector;
typedef struct { double m[4][4]; } Matrix;
typedef enum { AXIS_X, AXIS_Y, AXIS_Z } Axis;

void matrix_identity(Matrix *out);
void matrix_multiply(Matrix *out, const Matrix *a, const Matrix *b);
void matrix_translate(Matrix *m, Vector offset);
void matrix_scale(Matrix *m, double factor);
void matrix_rotate(Matrix *m, Axis axis, double radians);
/* These two return 0 if no such matrix exists. */
int matrix_invert(Matrix *out, const Matrix *m);
int matrix_look_at(Matrix *out, Vector eye, Vector target, Vector up);
double matrix_determinant(const Matrix *m);
void matrix_apply(const Matrix *m, Vector *points, int count);

/* Coordinates must lie within a million of the origin. */
typedef struct { int32_t x, y; } Point;
typedef enum { OUTSIDE, BOUNDARY, INSIDE } Location;

/* Sorts the points and writes their hull anticlockwise; `hull` needs room for 2 * count. */
int hull_build(Point *points, int count, Point *hull);
Location polygon_locate(const Point *polygon, int count, Point p);
int64_t polygon_double_area(const Point *polygon, int count);
int64_t polygon_boundary_points(const Point *polygon, int count);
double polygon_perimeter(const Point *polygon, int count);
double polygon_diameter(const Point *polygon, int count);
int segments_meet(Point a, Point b, Point c, Point d);
#endif
