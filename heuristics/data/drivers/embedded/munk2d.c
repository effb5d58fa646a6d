/* Drops balls and boxes, some joined in pairs, into a bin, and queries the pile. */
#include <chipmunk/chipmunk.h>

#include "embedded.h"

enum { BODY_COUNT = 10, ROW_SIZE = 4, STEP_COUNT = 36 };

int main(void) {
    static const cpVect corners[] = {{0, 100}, {0, 0}, {38, 0}, {38, 100}};
    cpBody *bodies[BODY_COUNT];
    cpSpace *space = cpSpaceNew();
    cpSpaceSetGravity(space, cpv(0, -100));
    cpSpaceSetIterations(space, 4);
    for (int i = 0; i < 3; i++)
        cpSpaceAddShape(space, cpSegmentShapeNew(cpSpaceGetStaticBody(space), corners[i], corners[i + 1], 1));
    for (int i = 0; i < BODY_COUNT; i++) {
        cpFloat moment = i % 3 ? cpMomentForBox(1, 8, 8) : cpMomentForCircle(1, 0, 4, cpvzero);
        cpBody *body = bodies[i] = cpSpaceAddBody(space, cpBodyNew(1, moment));
        cpBodySetPosition(body, cpv(6 + i % ROW_SIZE * 9 + random_float(), 5 + i / ROW_SIZE * 9));
        cpShape *shape = i % 3 ? cpBoxShapeNew(body, 8, 8, 0) : cpCircleShapeNew(body, 4, cpvzero);
        cpShapeSetFriction(cpSpaceAddShape(space, shape), 0.6f);
    }
    cpSpaceAddConstraint(space, cpPinJointNew(bodies[0], bodies[1], cpvzero, cpvzero));
    cpSpaceAddConstraint(space, cpPivotJointNew(bodies[4], bodies[5], cpv(10, 14)));
    for (int step = 0; step < STEP_COUNT; step++) {
        cpVect point = cpv(random_below(38), random_below(30));
        cpSpaceStep(space, 1.0f / 30);
        record(!cpSpacePointQueryNearest(space, point, 3, CP_SHAPE_FILTER_ALL, NULL));
        record(!cpSpaceSegmentQueryFirst(space, cpv(19, 60), point, 0, CP_SHAPE_FILTER_ALL, NULL));
    }
    for (int i = 0; i < BODY_COUNT; i++) {
        cpVect position = cpBodyGetPosition(bodies[i]);
        REQUIRE(position.y > 0);
        record_bytes(&position, sizeof position);
    }
    cpSpaceFree(space);
    return report();
}
