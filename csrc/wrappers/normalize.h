// NormalizeObservation for one type: included once with REAL as float, and once as double.
// NumPy sums a batch's columns row by row, so only the columns can go side by side.

#define TYPED(name) ES_JOIN(name, REAL)

// Adds to `sums` each column's values, or their squared distances from `centres`.
ALWAYS_INLINE void TYPED(add_rows)(const REAL *restrict batch, int64_t rows, int64_t width,
                                   const REAL *restrict centres, REAL *restrict sums) {
  for (int64_t column = 0; column < width; column++) {
    REAL sum = sums[column];
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; row++) {
      REAL value = batch[row * width + column];
      sum += centres ? (value - centres[column]) * (value - centres[column]) : value;
    }
    sums[column] = sum;
  }
}

ALWAYS_INLINE void TYPED(column_means)(const REAL *batch, int64_t rows, int64_t width,
                                       const REAL *centres, REAL *restrict means) {
  for (int64_t column = 0; column < width; column++) means[column] = 0;
  int64_t row = 0;
  for (; row + ROWS_AT_ONCE <= rows; row += ROWS_AT_ONCE) {
    TYPED(add_rows)(batch + row * width, ROWS_AT_ONCE, width, centres, means);
  }
  for (; row < rows; row++) TYPED(add_rows)(batch + row * width, 1, width, centres, means);
  for (int64_t column = 0; column < width; column++) means[column] /= (REAL)rows;
}

ALWAYS_INLINE void TYPED(batch_moments)(const REAL *batch, int64_t rows, int64_t width,
                                        REAL *restrict moments) {
  TYPED(column_means)(batch, rows, width, NULL, moments);
  TYPED(column_means)(batch, rows, width, moments, moments + width);
}

static void TYPED(update)(const REAL *batch, int64_t rows, int64_t width, REAL *restrict moments,
                          double count, REAL *restrict found) {
  // A narrow row of a known width stays in registers.
  if (width == 2) {
    TYPED(batch_moments)(batch, rows, 2, found);
  } else if (width == 3) {
    TYPED(batch_moments)(batch, rows, 3, found);
  } else if (width == 4) {
    TYPED(batch_moments)(batch, rows, 4, found);
  } else if (width == 6) {
    TYPED(batch_moments)(batch, rows, 6, found);
  } else {
    TYPED(batch_moments)(batch, rows, width, found);
  }
  REAL *means = moments, *variances = moments + width;
  REAL earlier = (REAL)count, added = (REAL)rows, total = (REAL)(count + (double)rows);
  for (int64_t column = 0; column < width; column++) {
    REAL shift = found[column] - means[column];
    REAL spread = variances[column] * earlier + found[width + column] * added;
    means[column] += shift * added / total;
    variances[column] = (spread + shift * shift * earlier * added / total) / total;
  }
}

static void TYPED(scale)(const REAL *restrict batch, int64_t size, int64_t width,
                         const REAL *restrict means, const REAL *restrict scales,
                         float *restrict normalized) {
  for (int64_t start = 0; start < size; start += width) {
    int64_t count = size - start < width ? size - start : width;
    for (int64_t i = 0; i < count; i++) {
      normalized[start + i] = (float)((batch[start + i] - means[i]) / scales[i]);
    }
  }
}

static void TYPED(normalize)(const REAL *batch, int64_t rows, int64_t width, REAL *moments,
                             double count, bool updates, double epsilon, REAL *scratch,
                             float *normalized) {
  if (updates) TYPED(update)(batch, rows, width, moments, count, scratch);
  for (int64_t column = 0; column < width; column++) {
    scratch[column] = (REAL)sqrt(moments[width + column] + (REAL)epsilon);
  }
  if (width > NARROW) {
    TYPED(scale)(batch, rows * width, width, moments, scratch, normalized);
    return;
  }
  // Many narrow rows as one, to fill the vectors.
  REAL means[NARROW * ROWS_AS_ONE], scales[NARROW * ROWS_AS_ONE];
  for (int64_t row = 0; row < ROWS_AS_ONE; row++) {
    memcpy(means + row * width, moments, width * sizeof(REAL));
    memcpy(scales + row * width, scratch, width * sizeof(REAL));
  }
  TYPED(scale)(batch, rows * width, ROWS_AS_ONE * width, means, scales, normalized);
}

#undef TYPED
