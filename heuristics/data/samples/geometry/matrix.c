/* Builds, combines and inverts affine transforms. */
#include "geometry.h"
#include <math.h>

static int negligible(double x) { return fabs(x) < 1e-10; }

static double dot(const double *a, const double *b) {
    double sum = 0;
    for (int i = 0; i < 3; i++) sum += a[i] * b[i];
    return sum;
}

static void scale(double *row, double factor, int count) {
    for (int i = 0; i < count; i++) row[i] *= factor;
}

static void add_scaled(double *row, const double *other, double factor, int count) {
    for (int i = 0; i < count; i++) row[i] += factor * other[i];
}

static Vector cross(Vector a, Vector b) {
    Vector out;
    for (int i = 0; i < 3; i++) {
        int j = (i + 1) % 3, k = (i + 2) % 3;
        out.v[i] = a.v[j] * b.v[k] - a.v[k] * b.v[j];
    }
    return out;
}

static int normalize(Vector *a) {
    double length = sqrt(dot(a->v, a->v));
    if (negligible(length)) return 0;
    scale(a->v, 1 / length, 3);
    return 1;
}

static void swap_rows(Matrix *m, int a, int b) {
    for (int i = 0; i < 4; i++) {
        double saved = m->m[a][i];
        m->m[a][i] = m->m[b][i];
        m->m[b][i] = saved;
    }
}

void matrix_identity(Matrix *out) {
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) out->m[i][j] = i == j;
}

void matrix_multiply(Matrix *out, const Matrix *a, const Matrix *b) {
    Matrix product = {{{0}}};
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 4; k++) add_scaled(product.m[i], b->m[k], a->m[i][k], 4);
    *out = product;
}

void matrix_translate(Matrix *m, Vector offset) {
    for (int i = 0; i < 3; i++) add_scaled(m->m[i], m->m[3], offset.v[i], 4);
}

void matrix_scale(Matrix *m, double factor) {
    for (int i = 0; i < 3; i++) scale(m->m[i], factor, 4);
}

static void rotate_plane(Matrix *m, int a, int b, double radians) {
    Matrix turn;
    matrix_identity(&turn);
    turn.m[a][a] = turn.m[b][b] = cos(radians);
    turn.m[b][a] = sin(radians);
    turn.m[a][b] = -turn.m[b][a];
    matrix_multiply(m, &turn, m);
}

void matrix_rotate(Matrix *m, Axis axis, double radians) {
    switch (axis) {
    case AXIS_X: rotate_plane(m, 1, 2, radians); break;
    case AXIS_Y: rotate_plane(m, 2, 0, radians); break;
    case AXIS_Z: rotate_plane(m, 0, 1, radians); break;
    }
}

static int pivot_row(const Matrix *m, int column) {
    int best = column;
    for (int row = column + 1; row < 4; row++)
        if (fabs(m->m[row][column]) > fabs(m->m[best][column])) best = row;
    return best;
}

/* Gauss-Jordan elimination, repeated on `mirror` if given. Stores the determinant. */
static int eliminate(Matrix m, Matrix *mirror, double *determinant) {
    *determinant = 1;
    for (int column = 0; column < 4; column++) {
        int best = pivot_row(&m, column);
        double pivot = m.m[best][column];
        if (negligible(pivot)) return 0;
        *determinant *= best == column ? pivot : -pivot;
        swap_rows(&m, best, column);
        scale(m.m[column], 1 / pivot, 4);
        if (mirror) {
            swap_rows(mirror, best, column);
            scale(mirror->m[column], 1 / pivot, 4);
        }
        for (int row = 0; row < 4; row++) {
            if (row == column) continue;
            double factor = -m.m[row][column];
            add_scaled(m.m[row], m.m[column], factor, 4);
            if (mirror) add_scaled(mirror->m[row], mirror->m[column], factor, 4);
        }
    }
    return 1;
}

int matrix_invert(Matrix *out, const Matrix *m) {
    Matrix original = *m;
    double determinant;
    matrix_identity(out);
    return eliminate(original, out, &determinant);
}

double matrix_determinant(const Matrix *m) {
    double determinant;
    return eliminate(*m, 0, &determinant) ? determinant : 0;
}

static void set_axis(Matrix *m, Axis axis, Vector direction, Vector origin) {
    for (int i = 0; i < 3; i++) m->m[axis][i] = direction.v[i];
    m->m[axis][3] = -dot(direction.v, origin.v);
}

int matrix_look_at(Matrix *out, Vector eye, Vector target, Vector up) {
    Vector back = eye;
    add_scaled(back.v, target.v, -1, 3);
    Vector right = cross(up, back);
    if (!normalize(&back) || !normalize(&right)) return 0;
    matrix_identity(out);
    set_axis(out, AXIS_X, right, eye);
    set_axis(out, AXIS_Y, cross(back, right), eye);
    set_axis(out, AXIS_Z, back, eye);
    return 1;
}

void matrix_apply(const Matrix *m, Vector *points, int count) {
    for (int n = 0; n < count; n++) {
        Vector p = points[n];
        for (int i = 0; i < 3; i++) points[n].v[i] = dot(m->m[i], p.v) + m->m[i][3];
    }
}
