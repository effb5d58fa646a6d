/* Indexes points on the globe, walks the hexagonal grid around them, and covers polygons with cells. */
#include "../embedded/embedded.h"
#include "h3api.h"

static H3Index *allocate_cells(int64_t count) {
    H3Index *cells = calloc((size_t)count, sizeof *cells);
    REQUIRE(cells);
    return cells;
}

static void check_neighbours(H3Index origin, int radius) {
    int64_t count, distance;
    REQUIRE(!maxGridDiskSize(radius, &count));
    H3Index *cells = allocate_cells(count), same;
    REQUIRE(!gridDisk(origin, radius, cells));
    for (int64_t i = 0; i < count; i++) {
        if (!cells[i]) continue; /* A disk around a pentagon has fewer cells. */
        LatLng centre;
        REQUIRE(isValidCell(cells[i]) && !cellToLatLng(cells[i], &centre));
        REQUIRE(!latLngToCell(&centre, getResolution(origin), &same) && same == cells[i]);
        if (!gridDistance(origin, cells[i], &distance)) REQUIRE(distance <= radius), record(distance);
        record(cells[i]);
    }
    free(cells);
}

/* Covers the interior of `origin` with finer cells, which must survive compaction. */
static void cover_cell(H3Index origin, int resolution) {
    CellBoundary boundary;
    REQUIRE(!cellToBoundary(origin, &boundary));
    GeoPolygon polygon = {.geoloop = {boundary.numVerts, boundary.verts}};
    int64_t capacity, count = 0, restored_count;
    REQUIRE(!maxPolygonToCellsSize(&polygon, resolution, 0, &capacity));
    H3Index *cells = allocate_cells(capacity), *compacted = allocate_cells(capacity);
    REQUIRE(!polygonToCells(&polygon, resolution, 0, cells));
    for (int64_t i = 0; i < capacity; i++)
        if (cells[i]) cells[count++] = cells[i];
    REQUIRE(count && !compactCells(cells, compacted, count));
    REQUIRE(!uncompactCellsSize(compacted, count, resolution, &restored_count) && restored_count == count);
    record(count);
    free(cells), free(compacted);
}

int main(void) {
    for (uint32_t point_count = 4 + random_below(5); point_count; point_count--) {
        LatLng point;
        point.lat = 1.3 * random_float();
        point.lng = 3.0 * random_float();
        int resolution = 3 + (int)random_below(9);
        H3Index origin;
        REQUIRE(!latLngToCell(&point, resolution, &origin));
        check_neighbours(origin, 1 + (int)random_below(5));
        cover_cell(origin, resolution + 1 + (int)random_below(2));
    }
    return report();
}
