/* Estimates an orientation from noisy gyroscope, accelerometer and magnetometer samples. */
#include "Fusion/Fusion.h"
#include "embedded.h"

enum { SAMPLE_COUNT = 3000, READING_COUNT = 64 };

static FusionVector create_reading(float x, float y, float z, float noise) {
    return (FusionVector){
        .array = {x + noise * random_float(), y + noise * random_float(), z + noise * random_float()}};
}

int main(void) {
    static FusionVector rates[READING_COUNT], forces[READING_COUNT], fields[READING_COUNT];
    FusionAhrs filter;
    FusionBias bias;
    FusionAhrsSettings settings = fusionAhrsDefaultSettings;
    settings.gyroscopeRange = 2000;
    settings.accelerationRejection = settings.magneticRejection = 10;
    settings.rejectionTimeout = 5;
    FusionAhrsInitialise(&filter);
    FusionAhrsSetSettings(&filter, &settings);
    FusionBiasInitialise(&bias);
    for (int i = 0; i < READING_COUNT; i++)
        rates[i] = create_reading(0, 0, 1, 2), forces[i] = create_reading(0, 0, 1, 0.2f),
        fields[i] = create_reading(20, 0, -40, 4);
    for (int i = 0; i < SAMPLE_COUNT; i++) {
        FusionVector rate = FusionBiasUpdate(&bias, rates[i % READING_COUNT]), force = forces[i % READING_COUNT];
        if (i % 3) FusionAhrsUpdate(&filter, rate, force, fields[i % READING_COUNT]);
        else FusionAhrsUpdateNoMagnetometer(&filter, rate, force);
        FusionVector outputs[] = {FusionAhrsGetLinearAcceleration(&filter), FusionAhrsGetEarthAcceleration(&filter)};
        if (i % 16) continue;
        float heading = FusionCompass(force, fields[i % READING_COUNT], settings.convention);
        FusionAhrsUpdateExternalHeading(&filter, rate, force, heading);
        record(FusionAhrsGetInternalStates(&filter).accelerometerIgnored + FusionAhrsGetFlags(&filter).startup);
        record_bytes(outputs, sizeof outputs);
    }
    REQUIRE(FusionAhrsGetGravity(&filter).axis.z > 0.9f);
    return report();
}
