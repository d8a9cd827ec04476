// The rarer parts of a ledger in columns, each with its writer beside its reader.
#pragma once

#include "shared/ledger/model/sink.h"
#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/model.h"

namespace tinyprof::ledger::packed {

void put_form(ColumnWriters& columns, const Form& form);
Form take_form(ColumnReaders& columns);

void put_residuals(ColumnWriters& columns, Residuals residuals);
Residuals take_residuals(ColumnReaders& columns);

void put_detail(ColumnWriters& columns, const Detail& detail);
void take_detail(ColumnReaders& columns, Detail& detail);

void put_digest(ColumnWriters& columns, const Digest& digest);
Digest take_digest(ColumnReaders& columns);

void put_coverage(ColumnWriters& columns, const Coverage& coverage);
Coverage take_coverage(ColumnReaders& columns);

}  // namespace tinyprof::ledger::packed
