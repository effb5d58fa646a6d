/* The linear algebra of a state estimator: products, inverses and factorisations of small covariance matrices. */
#include "arm_math.h"
#include "embedded.h"

enum { MAX_SIZE = 12, CAPACITY = MAX_SIZE * MAX_SIZE, ROUND_COUNT = 40 };

#define DECLARE(name)             \
    float name##_data[CAPACITY];  \
    arm_matrix_instance_f32 name; \
    arm_mat_init_f32(&name, size, size, name##_data)
#define RECORD(call, output) (REQUIRE(call == ARM_MATH_SUCCESS), record_bytes(output, size * sizeof *output))

static void run_fixed_point(const float *values, uint16_t size) {
    q15_t in_q15[CAPACITY], out_q15[CAPACITY], scratch[CAPACITY];
    q31_t in_q31[CAPACITY], out_q31[CAPACITY];
    arm_matrix_instance_q15 input_q15 = {size, size, in_q15}, output_q15 = {size, size, out_q15};
    arm_matrix_instance_q31 input_q31 = {size, size, in_q31}, output_q31 = {size, size, out_q31};
    arm_float_to_q15(values, in_q15, size * size);
    arm_float_to_q31(values, in_q31, size * size);
    RECORD(arm_mat_mult_q15(&input_q15, &input_q15, &output_q15, scratch), out_q15);
    RECORD(arm_mat_mult_q31(&input_q31, &input_q31, &output_q31), out_q31);
}

static void run_round(uint16_t size) {
    DECLARE(model); DECLARE(transposed); DECLARE(covariance); DECLARE(factor); DECLARE(result); DECLARE(other);
    float tau[MAX_SIZE], first[MAX_SIZE], second[MAX_SIZE];
    uint16_t permutation[MAX_SIZE];
    fill_with_floats(model_data, size * size);
    RECORD(arm_mat_scale_f32(&model, 0.25f, &model), model_data);
    run_fixed_point(model_data, size);
    RECORD(arm_mat_trans_f32(&model, &transposed), transposed_data);
    RECORD(arm_mat_mult_f32(&model, &transposed, &covariance), covariance_data);
    for (int i = 0; i < size; i++) covariance_data[i * size + i] += 1;
    memset(factor_data, 0, sizeof factor_data);
    RECORD(arm_mat_cholesky_f32(&covariance, &factor), factor_data);
    RECORD(arm_mat_solve_lower_triangular_f32(&factor, &model, &result), result_data);
    RECORD(arm_mat_trans_f32(&factor, &transposed), transposed_data);
    RECORD(arm_mat_solve_upper_triangular_f32(&transposed, &result, &other), other_data);
    RECORD(arm_mat_mult_f32(&covariance, &other, &result), result_data);
    RECORD(arm_mat_sub_f32(&result, &model, &other), other_data);
    REQUIRE(fabsf(other_data[size]) < 1e-4f);
    RECORD(arm_mat_ldlt_f32(&covariance, &factor, &other, permutation), other_data);
    RECORD(arm_mat_qr_f32(&covariance, DEFAULT_HOUSEHOLDER_THRESHOLD_F32, &factor, &other, tau, first, second),
           other_data);
    RECORD(arm_mat_inverse_f32(&covariance, &result), result_data);
    arm_mat_vec_mult_f32(&result, tau, first);
    record_bytes(first, size * sizeof *first);
    RECORD(arm_mat_add_f32(&result, &model, &other), other_data);
}

int main(void) {
    for (int round = 0; round < ROUND_COUNT; round++) run_round(3 + random_below(MAX_SIZE - 2));
    return report();
}
