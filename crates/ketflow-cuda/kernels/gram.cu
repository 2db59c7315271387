// Fidelities of p.rows rows at p.input and p.count rows at p.table, as a row-major matrix.

// From inner products, which are complex if p.mode is set.
KERNEL(squared_moduli) {
    for (u64 item = first_item(); item < p.rows * p.count; item += item_step()) {
        Amplitude sum = p.mode ? ((const Amplitude*)p.input)[item] : Amplitude{((const REAL*)p.input)[item], 0};
        ((REAL*)p.out)[item] = sum.re * sum.re + sum.im * sum.im;
    }
}

// From indices of p.width words.
KERNEL(equal_indices) {
    for (u64 item = first_item(); item < p.rows * p.count; item += item_step()) {
        const u64* x = (const u64*)p.input + item / p.count * p.width;
        const u64* y = (const u64*)p.table + item % p.count * p.width;
        bool equal = true;
        for (u64 word = 0; word < p.width; word++) equal &= x[word] == y[word];
        ((REAL*)p.out)[item] = equal;
    }
}

// One qubit of `BlochVectors`, for a group of rows.
constexpr u32 GROUP = 8;
struct alignas(16) Qubit {
    double at[3][GROUP];
};

// From the Bloch vectors of p.width qubits. A thread takes a group of x and one row of y.
KERNEL(qubit_products) {
    for (u64 item = first_item(); item < (p.rows + GROUP - 1) / GROUP * p.count; item += item_step()) {
        u64 group = item / p.count, column = item % p.count;
        const Qubit* x = (const Qubit*)p.input + group * p.width;
        const Qubit* y = (const Qubit*)p.table + column / GROUP * p.width;
        double products[GROUP] = {1, 1, 1, 1, 1, 1, 1, 1};
        for (u64 qubit = 0; qubit < p.width; qubit++) {
            const Qubit a = x[qubit];
            double b[3] = {y[qubit].at[0][column % GROUP], y[qubit].at[1][column % GROUP], y[qubit].at[2][column % GROUP]};
#pragma unroll
            for (u32 row = 0; row < GROUP; row++) {
                products[row] *= fma(a.at[2][row], b[2], fma(a.at[1][row], b[1], fma(a.at[0][row], b[0], 0.5)));
            }
        }
#pragma unroll
        for (u32 row = 0; row < GROUP; row++) {
            if (group * GROUP + row < p.rows) ((REAL*)p.out)[(group * GROUP + row) * p.count + column] = products[row];
        }
    }
}
