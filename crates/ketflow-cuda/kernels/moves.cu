// Moving values without arithmetic.

INLINE void copy(char* to, const char* from, u64 size) {
    for (u64 byte = 0; byte < size; byte++) to[byte] = from[byte];
}

// Rows with any strides, one after another.
KERNEL(gather, const Rows rows, u64 size, char* out) {
    for (u64 item = first_item(); item < rows.count * rows.width; item += item_step()) {
        copy(out + item * size, element(rows, item / rows.width, item % rows.width), size);
    }
}

KERNEL(scatter, const char* values, const u64* places, u64 count, u64 size, char* out) {
    for (u64 item = first_item(); item < count; item += item_step()) {
        copy(out + places[item] * size, values + item * size, size);
    }
}

KERNEL(take_states, const Pack* states, const u64* rows, u64 count, u64 packs, Pack* out) {
    for (u64 item = first_item(); item < count * packs; item += item_step()) {
        out[item] = states[rows[item / packs] * packs + item % packs];
    }
}
