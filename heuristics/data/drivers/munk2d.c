/* Drops balls and boxes into a bin, and lets them pile up. */
#include <chipmunk/chipmunk.h>

#include "driver.h"

enum { BODIES = 120, PER_ROW = 12, STEPS = 380 };

int main(void) {
    static const cpVect corners[] = {{0, 400}, {0, 0}, {150, 0}, {150, 400}};
    cpShape *walls[3], *shapes[BODIES];
    cpBody *bodies[BODIES];
    cpSpace *space = cpSpaceNew();
    cpSpaceSetGravity(space, cpv(0, -100));
    for (int i = 0; i < 3; i++)
        walls[i] = cpSpaceAddShape(space, cpSegmentShapeNew(cpSpaceGetStaticBody(space), corners[i], corners[i + 1], 1));
    for (int i = 0; i < BODIES; i++) {
        cpFloat moment = i % 2 ? cpMomentForBox(1, 8, 8) : cpMomentForCircle(1, 0, 4, cpvzero);
        cpBody *body = bodies[i] = cpSpaceAddBody(space, cpBodyNew(1, moment));
        cpBodySetPosition(body, cpv(8 + i % PER_ROW * 12 + 3 * random_unit(), 10 + i / PER_ROW * 12));
        shapes[i] = cpSpaceAddShape(space, i % 2 ? cpBoxShapeNew(body, 8, 8, 0) : cpCircleShapeNew(body, 4, cpvzero));
        cpShapeSetFriction(shapes[i], 0.6);
    }
    for (int step = 0; step < STEPS; step++) cpSpaceStep(space, 1.0 / 60);
    cpSpaceFree(space);
    for (int i = 0; i < BODIES; i++) {
        cpVect position = cpBodyGetPosition(bodies[i]);
        record_bytes(&position, sizeof position);
        cpShapeFree(shapes[i]);
        cpBodyFree(bodies[i]);
    }
    for (int i = 0; i < 3; i++) cpShapeFree(walls[i]);
    return report();
}
