/* Filters blocks of speech in fixed and floating point, and computes their statistics and linear predictors. */
#include "arm_math.h"
#include "embedded.h"

enum { BLOCK_SIZE = 64, BLOCK_COUNT = 14, TAP_COUNT = 20, STAGE_COUNT = 3, FACTOR = 4, ORDER = 12 };
enum { STATE_SIZE = BLOCK_SIZE + TAP_COUNT, OUTPUT_SIZE = FACTOR * BLOCK_SIZE };

/* Declares a filter `name`, with a zeroed state of `type` samples. */
#define DECLARE(instance_type, type, name) static instance_type name; static type name##_state[STATE_SIZE]
#define RECORD(call, output) (call, record_bytes(output, BLOCK_SIZE / 2 * sizeof *output))

DECLARE(arm_fir_instance_q15, q15_t, fir_q15);
DECLARE(arm_fir_instance_q31, q31_t, fir_q31);
DECLARE(arm_fir_instance_f32, float, fir_f32);
DECLARE(arm_fir_decimate_instance_q15, q15_t, decimator);
DECLARE(arm_fir_interpolate_instance_f32, float, interpolator);
DECLARE(arm_fir_lattice_instance_q31, q31_t, lattice);
DECLARE(arm_biquad_casd_df1_inst_q15, q15_t, biquad_q15);
DECLARE(arm_biquad_cascade_df2T_instance_f32, float, biquad_f32);
DECLARE(arm_lms_norm_instance_f32, float, lms);

int main(void) {
    static q15_t speech[BLOCK_COUNT * BLOCK_SIZE], taps_q15[TAP_COUNT], out_q15[OUTPUT_SIZE];
    static q31_t in_q31[BLOCK_SIZE], taps_q31[TAP_COUNT], out_q31[OUTPUT_SIZE];
    static float in_f32[BLOCK_SIZE], taps_f32[TAP_COUNT], out_f32[OUTPUT_SIZE], weights[TAP_COUNT], errors[BLOCK_SIZE];
    static q7_t in_q7[BLOCK_SIZE], out_q7[OUTPUT_SIZE];
    fill_with_speech(speech, COUNT(speech));
    for (int i = 0; i < TAP_COUNT; i++) taps_q15[i] = (q15_t)(8000 * random_float());
    arm_q15_to_q31(taps_q15, taps_q31, TAP_COUNT);
    arm_q15_to_float(taps_q15, taps_f32, TAP_COUNT);
    REQUIRE(!arm_fir_init_q15(&fir_q15, TAP_COUNT, taps_q15, fir_q15_state, BLOCK_SIZE));
    arm_fir_init_q31(&fir_q31, TAP_COUNT, taps_q31, fir_q31_state, BLOCK_SIZE);
    arm_fir_init_f32(&fir_f32, TAP_COUNT, taps_f32, fir_f32_state, BLOCK_SIZE);
    REQUIRE(!arm_fir_decimate_init_q15(&decimator, TAP_COUNT, FACTOR, taps_q15, decimator_state, BLOCK_SIZE));
    REQUIRE(!arm_fir_interpolate_init_f32(&interpolator, FACTOR, TAP_COUNT, taps_f32, interpolator_state, BLOCK_SIZE));
    arm_fir_lattice_init_q31(&lattice, ORDER, taps_q31, lattice_state);
    arm_biquad_cascade_df1_init_q15(&biquad_q15, STAGE_COUNT, taps_q15, biquad_q15_state, 1);
    arm_biquad_cascade_df2T_init_f32(&biquad_f32, STAGE_COUNT, taps_f32, biquad_f32_state);
    arm_lms_norm_init_f32(&lms, TAP_COUNT, weights, lms_state, 0.1f, BLOCK_SIZE);
    for (q15_t *in_q15 = speech; in_q15 < speech + COUNT(speech); in_q15 += BLOCK_SIZE) {
        uint32_t index;
        arm_q15_to_q7(in_q15, in_q7, BLOCK_SIZE);
        arm_q15_to_q31(in_q15, in_q31, BLOCK_SIZE);
        arm_q15_to_float(in_q15, in_f32, BLOCK_SIZE);
        RECORD(arm_conv_q7(in_q7, BLOCK_SIZE, in_q7, TAP_COUNT, out_q7), out_q7);
        RECORD(arm_fir_q15(&fir_q15, in_q15, out_q15, BLOCK_SIZE), out_q15);
        RECORD(arm_fir_decimate_q15(&decimator, in_q15, out_q15, BLOCK_SIZE), out_q15);
        RECORD(arm_biquad_cascade_df1_q15(&biquad_q15, in_q15, out_q15, BLOCK_SIZE), out_q15);
        RECORD(arm_var_q15(in_q15, BLOCK_SIZE, out_q15), out_q15);
        RECORD(arm_fir_q31(&fir_q31, in_q31, out_q31, BLOCK_SIZE), out_q31);
        RECORD(arm_fir_lattice_q31(&lattice, in_q31, out_q31, BLOCK_SIZE), out_q31);
        RECORD(arm_absmax_q31(in_q31, BLOCK_SIZE, out_q31, &index), out_q31);
        RECORD(arm_fir_interpolate_f32(&interpolator, in_f32, out_f32, BLOCK_SIZE), out_f32);
        RECORD(arm_biquad_cascade_df2T_f32(&biquad_f32, in_f32, out_f32, BLOCK_SIZE), out_f32);
        RECORD(arm_fir_f32(&fir_f32, in_f32, out_f32, BLOCK_SIZE), out_f32);
        RECORD(arm_lms_norm_f32(&lms, in_f32, out_f32, out_f32 + BLOCK_SIZE, errors, BLOCK_SIZE), errors);
        RECORD(arm_rms_f32(in_f32, BLOCK_SIZE, out_f32), out_f32);
        arm_correlate_f32(in_f32, BLOCK_SIZE / 2, in_f32, BLOCK_SIZE / 2, out_f32);
        RECORD(arm_levinson_durbin_f32(out_f32 + BLOCK_SIZE / 2 - 1, errors, errors + ORDER, ORDER), errors);
    }
    return report();
}
