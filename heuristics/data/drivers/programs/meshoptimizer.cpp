// Indexes a terrain mesh, simplifies it, orders it for the vertex cache, and encodes and decodes its buffers.
#include <algorithm>
#include <vector>

#include "../embedded/embedded.h"
#include "src/meshoptimizer.h"

namespace {
struct Vertex {
    float x, y, z;
};
using Vertices = std::vector<Vertex>;
using Indices = std::vector<unsigned>;

// Returns the corners of two triangles for each cell of a height map.
Vertices generate_triangles(int width, int depth) {
    std::vector<float> heights((width + 1) * (depth + 1));
    int height = 0;
    for (float &value : heights) value = (height = height / 2 + random_below(16)) / 16.0f;
    Vertices corners;
    for (int cell = 0; cell < width * depth; cell++) {
        for (int corner : {0, 1, 2, 2, 1, 3}) {
            int x = cell % width + corner % 2, y = cell / width + corner / 2;
            corners.push_back({float(x), float(y), heights[y * (width + 1) + x]});
        }
    }
    return corners;
}

void check_vertex_codec(const Vertices &vertices) {
    size_t count = vertices.size();
    std::vector<uint8_t> buffer(meshopt_encodeVertexBufferBound(count, sizeof(Vertex)));
    size_t size = meshopt_encodeVertexBuffer(buffer.data(), buffer.size(), vertices.data(), count, sizeof(Vertex));
    Vertices decoded(count);
    REQUIRE(!meshopt_decodeVertexBuffer(decoded.data(), count, sizeof(Vertex), buffer.data(), size));
    REQUIRE(!memcmp(decoded.data(), vertices.data(), count * sizeof(Vertex)));
    record_bytes(buffer.data(), size);
}

// The codec may rotate the corners of a triangle.
void check_index_codec(const Indices &indices, size_t vertex_count) {
    std::vector<uint8_t> buffer(meshopt_encodeIndexBufferBound(indices.size(), vertex_count));
    size_t size = meshopt_encodeIndexBuffer(buffer.data(), buffer.size(), indices.data(), indices.size());
    Indices decoded(indices.size());
    REQUIRE(!meshopt_decodeIndexBuffer(decoded.data(), decoded.size(), buffer.data(), size));
    for (size_t i = 0; i < indices.size(); i += 3) REQUIRE(std::count(&decoded[i], &decoded[i] + 3, indices[i]) == 1);
    record_bytes(buffer.data(), size);
}
}  // namespace

int main() {
    unsigned width = 16 + random_below(32), depth = 16 + random_below(32);
    Vertices corners = generate_triangles(width, depth), vertices((width + 1) * (depth + 1));
    size_t count = corners.size();
    Indices indices(count), simplified(count);
    REQUIRE(meshopt_generateVertexRemap(indices.data(), nullptr, count, corners.data(), count, sizeof(Vertex)) ==
            vertices.size());
    meshopt_remapVertexBuffer(vertices.data(), corners.data(), count, sizeof(Vertex), indices.data());
    size_t target_count = count / (2 + random_below(4));
    unsigned options = random_below(2) ? meshopt_SimplifyLockBorder : 0;
    count = meshopt_simplify(simplified.data(), indices.data(), count, &vertices[0].x, vertices.size(), sizeof(Vertex),
                             target_count, 0.2f, options, nullptr);
    REQUIRE(count && count < indices.size());
    indices.resize(count);
    meshopt_optimizeVertexCache(indices.data(), simplified.data(), count, vertices.size());
    vertices.resize(meshopt_optimizeVertexFetch(vertices.data(), indices.data(), count, vertices.data(),
                                                vertices.size(), sizeof(Vertex)));
    check_vertex_codec(vertices);
    check_index_codec(indices, vertices.size());
    return report();
}
