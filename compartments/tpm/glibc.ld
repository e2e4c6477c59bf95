/* Debian compiles libtpms and OpenSSL for glibc. These are the names that musl lacks. */

__isoc23_strtol = strtol;
__longjmp_chk = longjmp;

/* Log messages. */
__dprintf_chk = print_nothing;
__fprintf_chk = print_nothing;
__vdprintf_chk = print_nothing;
__vfprintf_chk = print_nothing;
__vsnprintf_chk = print_nothing;

/*
 * What a TPM 2.0 never calls: files, sockets, coroutines and compression. Nothing is mapped at
 * address zero, so a call would end the compartment.
 */
__asprintf_chk = 0; __fdelt_chk = 0; __snprintf_chk = 0; fopen64 = 0;
getcontext = 0; makecontext = 0; swapcontext = 0;
compress = 0; uncompress = 0; zError = 0;
deflate = 0; deflateEnd = 0; deflateInit_ = 0; inflate = 0; inflateEnd = 0; inflateInit_ = 0;
ZSTD_compress = 0; ZSTD_compressStream2 = 0; ZSTD_createCStream_advanced = 0; ZSTD_CStreamInSize = 0;
ZSTD_decompress = 0; ZSTD_decompressStream = 0; ZSTD_createDStream_advanced = 0; ZSTD_DStreamInSize = 0;
ZSTD_endStream = 0; ZSTD_flushStream = 0; ZSTD_freeCStream = 0; ZSTD_freeDStream = 0;
ZSTD_getErrorName = 0; ZSTD_initCStream = 0; ZSTD_initDStream = 0; ZSTD_isError = 0;
