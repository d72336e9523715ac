# MinGW has no stack protector or stack probe under the names that MSVC's code calls.
.globl __chkstk, __security_check_cookie, __security_cookie
__chkstk:
  jmp ___chkstk_ms
__security_check_cookie:
  ret
.bss
__security_cookie:
  .zero 8
