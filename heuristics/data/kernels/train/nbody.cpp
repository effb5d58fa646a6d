// Bodies that attract each other, moved in small steps of time.
#include <cmath>
#include <vector>

#include "../workload.h"

enum { BODIES = 24, ROUNDS = 9700 };

struct Vector {
    double x, y, z;
    Vector operator-(const Vector &other) const { return {x - other.x, y - other.y, z - other.z}; }
    Vector operator*(double scale) const { return {x * scale, y * scale, z * scale}; }
    void operator+=(const Vector &other) { *this = {x + other.x, y + other.y, z + other.z}; }
    double squared() const { return x * x + y * y + z * z; }
};

struct Body {
    Vector position, velocity;
    double mass;
};

void advance(std::vector<Body> &bodies, double time) {
    constexpr double softening = 0.01;
    for (auto a = bodies.begin(); a != bodies.end(); ++a) {
        for (auto b = a + 1; b != bodies.end(); ++b) {
            const Vector apart = b->position - a->position;
            const double squared = apart.squared() + softening;
            const Vector pull = apart * (time / (squared * std::sqrt(squared)));
            a->velocity += pull * b->mass;
            b->velocity += pull * -a->mass;
        }
    }
    for (Body &body : bodies) body.position += body.velocity * time;
}

int main() {
    std::vector<Body> bodies(BODIES);
    for (Body &body : bodies) body = {{random_unit(), random_unit(), random_unit()}, {0, 0, 0}, random_unit()};
    for (int round = 0; round < ROUNDS; round++) advance(bodies, 1e-4);
    record_bytes(bodies.data(), bodies.size() * sizeof(Body));
    return report();
}
