// The fidelities of some rows x and some rows y, as a row-major matrix.

KERNEL(squared_moduli, const REAL* sums, u64 count, u64 are_real, REAL* out) {
    for (u64 item = first_item(); item < count; item += item_step()) {
        Amplitude sum = are_real ? Amplitude{sums[item], 0} : ((const Amplitude*)sums)[item];
        out[item] = sum.re * sum.re + sum.im * sum.im;
    }
}

KERNEL(equal_indices, const u64* xs, u64 rows, const u64* ys, u64 columns, u64 words, REAL* out) {
    for (u64 item = first_item(); item < rows * columns; item += item_step()) {
        const u64 *x = xs + item / columns * words, *y = ys + item % columns * words;
        bool equal = true;
        for (u64 word = 0; word < words; word++) equal &= x[word] == y[word];
        out[item] = equal;
    }
}

// One qubit of `BlochVectors`, for a group of rows.
constexpr u32 GROUP = 8;
struct alignas(16) Qubit {
    double at[3][GROUP];
};

// A thread takes a group of x and one row of y.
KERNEL(qubit_products, const Qubit* xs, u64 rows, const Qubit* ys, u64 columns, u64 qubits, REAL* out) {
    for (u64 item = first_item(); item < (rows + GROUP - 1) / GROUP * columns; item += item_step()) {
        u64 group = item / columns, column = item % columns;
        const Qubit* x = xs + group * qubits;
        const Qubit* y = ys + column / GROUP * qubits;
        double products[GROUP] = {1, 1, 1, 1, 1, 1, 1, 1};
        for (u64 qubit = 0; qubit < qubits; qubit++) {
            const Qubit a = x[qubit];
            double b[3] = {y[qubit].at[0][column % GROUP], y[qubit].at[1][column % GROUP], y[qubit].at[2][column % GROUP]};
#pragma unroll
            for (u32 row = 0; row < GROUP; row++) {
                products[row] *= fma(a.at[2][row], b[2], fma(a.at[1][row], b[1], fma(a.at[0][row], b[0], 0.5)));
            }
        }
#pragma unroll
        for (u32 row = 0; row < GROUP; row++) {
            if (group * GROUP + row < rows) out[(group * GROUP + row) * columns + column] = products[row];
        }
    }
}
