/* An almanac: time scales, the observed position of a star and back, the planets, and the Earth's orientation. */
#include <math.h>

#include "../embedded/embedded.h"
#include "liberfa/erfa/src/erfa.h"
#include "liberfa/erfa/src/erfam.h"

static void record_angle(double radians) {
    char sign;
    int fields[4];
    eraA2af(2, eraAnpm(radians), &sign, fields);
    record_bytes(fields, sizeof fields);
}

static void record_direction(double vector[3]) {
    double longitude, latitude;
    eraC2s(vector, &longitude, &latitude);
    record_angle(longitude);
    record_angle(latitude);
}

static void observe_star(double utc[2], double longitude, double latitude) {
    double ra = ERFA_D2PI * random_unit(), dec = random_unit() - 0.5, azimuth, zenith, out[6], ra2, dec2;
    REQUIRE(!eraAtco13(ra, dec, 0, 0, 0, 0, utc[0], utc[1], 0.1, longitude, latitude, 900, 0, 0, 0, 10, 0.5, 0.55,
                       &azimuth, &zenith, out, out + 1, out + 2, out + 3));
    REQUIRE(!eraAtoc13("A", azimuth, zenith, utc[0], utc[1], 0.1, longitude, latitude, 900, 0, 0, 0, 10, 0.5, 0.55,
                       &ra2, &dec2));
    REQUIRE(eraSeps(ra, dec, ra2, dec2) < 1e-6);
    record_angle(azimuth);
    eraIcrs2g(ra, dec, &ra2, &dec2);
    record_angle(ra2);
    eraEqec06(utc[0], utc[1], ra, dec, &ra2, &dec2);
    record_angle(dec2);
    eraFk425(ra, dec, 1e-7, 1e-7, 0.1, 10, out, out + 1, out + 2, out + 3, out + 4, out + 5);
    eraFk52h(out[0], out[1], out[2], out[3], out[4], out[5], &ra, &dec, out, out + 1, out + 2, out + 3);
    REQUIRE(eraStarpm(ra, dec, out[0], out[1], out[2], out[3], ERFA_DJ00, 0, utc[0], utc[1], &ra2, &dec2, out, out + 1,
                      out + 2, out + 3) >= 0);
    record_angle(ra2);
}

int main(void) {
    for (int year = 1990; year < 2020; year += 3) {
        double utc[2], tai[2], tt[2], tdb[2], ut1[2], state[2][3], matrix[3][3], site[3], geodetic[3];
        double longitude = random_unit(), latitude = random_unit();
        int date[3], time[4];
        REQUIRE(!eraDtf2d("UTC", year, 1 + random_below(12), 1 + random_below(28), 22, 30, 0, utc, utc + 1));
        REQUIRE(!eraUtctai(utc[0], utc[1], tai, tai + 1) && !eraTaitt(tai[0], tai[1], tt, tt + 1));
        REQUIRE(!eraUtcut1(utc[0], utc[1], 0.1, ut1, ut1 + 1));
        eraTttdb(tt[0], tt[1], eraDtdb(tt[0], tt[1], ut1[1], longitude, 5000, 3000), tdb, tdb + 1);
        REQUIRE(!eraD2dtf("TDB", 3, tdb[0], tdb[1], date, date + 1, date + 2, time) && date[0] == year);
        record_bytes(time, sizeof time);
        observe_star(utc, longitude, latitude);
        for (int planet = 1; planet <= 8; planet++) {
            REQUIRE(!eraPlan94(tdb[0], tdb[1], planet, state));
            record_direction(state[0]);
        }
        eraMoon98(tt[0], tt[1], state);
        record_direction(state[0]);
        REQUIRE(!eraGd2gc(ERFA_WGS84, longitude, latitude, 900, site));
        REQUIRE(!eraGc2gd(ERFA_WGS84, site, geodetic, geodetic + 1, geodetic + 2) && fabs(geodetic[2] - 900) < 1e-3);
        eraC2t06a(tt[0], tt[1], ut1[0], ut1[1], 0, 0, matrix);
        eraTrxp(matrix, site, site);
        record_direction(site);
        eraPnm80(tt[0], tt[1], matrix);
        record_direction(matrix[2]);
        eraLtpb(eraEpj(tt[0], tt[1]), matrix);
        record_direction(matrix[2]);
        REQUIRE(fabs(eraAnpm(eraGst06a(ut1[0], ut1[1], tt[0], tt[1]) - eraGst00b(ut1[0], ut1[1]))) < 1e-6);
    }
    return report();
}
