// Poses a skeleton: each joint's 4x4 transform is its parent's times its own.
#include <array>

#include "../workload.h"

enum { JOINTS = 64, ROUNDS = 26000 };

template <int Rows, int Columns> struct Matrix {
    std::array<float, Rows * Columns> cells{};
    float &operator()(int row, int column) { return cells[row * Columns + column]; }
    float operator()(int row, int column) const { return cells[row * Columns + column]; }
};

template <int Rows, int Inner, int Columns>
Matrix<Rows, Columns> operator*(const Matrix<Rows, Inner> &a, const Matrix<Inner, Columns> &b) {
    Matrix<Rows, Columns> product;
    for (int row = 0; row < Rows; row++)
        for (int column = 0; column < Columns; column++)
            for (int k = 0; k < Inner; k++) product(row, column) += a(row, k) * b(k, column);
    return product;
}

struct Joint {
    int parent;
    Matrix<4, 4> local, world;
    Matrix<4, 1> tip;
};

int main() {
    static std::array<Joint, JOINTS> joints;
    for (int i = 0; i < JOINTS; i++) {
        joints[i].parent = i ? random_below(i) : 0;
        for (float &cell : joints[i].local.cells) cell = float(random_unit() - 0.5);
        for (float &cell : joints[i].tip.cells) cell = float(random_unit());
    }
    for (int frame = 0; frame < ROUNDS; frame++) {
        joints[0].local.cells[frame % 16] = float(random_unit());
        joints[0].world = joints[0].local;
        Matrix<4, 1> centre;
        for (int i = 1; i < JOINTS; i++) {
            Joint &joint = joints[i];
            joint.world = joints[joint.parent].world * joint.local;
            const auto tip = joint.world * joint.tip;
            for (int axis = 0; axis < 4; axis++) centre(axis, 0) += tip(axis, 0);
        }
        record_bytes(&centre, sizeof centre);
    }
    return report();
}
