@echo off
rem Builds a wheel for Windows. See --help.
rem The compiler is CC if that is set, else Visual Studio's, else MinGW's gcc.
setlocal
if not defined PYTHON set "PYTHON=python"
"%PYTHON%" -c "" >nul 2>nul
if errorlevel 1 goto no_python
if "%~1"=="--help" goto build
if "%~1"=="-h" goto build
if defined CC goto build

rem A developer prompt has set Visual Studio up already.
if defined VCINSTALLDIR goto msvc
set "VSWHERE=%ProgramFiles(x86)%\Microsoft Visual Studio\Installer\vswhere.exe"
if not exist "%VSWHERE%" goto mingw
set "ARCHITECTURE=x64"
set "COMPONENT=Microsoft.VisualStudio.Component.VC.Tools.x86.x64"
"%PYTHON%" -c "import sys, sysconfig; sys.exit(sysconfig.get_platform() == 'win-arm64')"
if errorlevel 1 set "ARCHITECTURE=arm64"
if "%ARCHITECTURE%"=="arm64" set "COMPONENT=Microsoft.VisualStudio.Component.VC.Tools.ARM64"
set "STUDIO="
set "ANSWER=%TEMP%\caffe_lite_%RANDOM%.txt"
"%VSWHERE%" -latest -products * -requires %COMPONENT% -property installationPath >"%ANSWER%"
set /p STUDIO=<"%ANSWER%"
del "%ANSWER%"
if not defined STUDIO goto mingw
call "%STUDIO%\VC\Auxiliary\Build\vcvarsall.bat" %ARCHITECTURE%
if errorlevel 1 exit /b 1

:msvc
set "CC=cl"
goto build

:mingw
gcc --version >nul 2>nul
if errorlevel 1 goto no_compiler
set "CC=gcc"

:build
"%PYTHON%" "%~dp0build_wheel.py" build_windows.bat %*
exit /b %errorlevel%

:no_python
echo error: Python is missing. Install Python 3.10 or later, or set PYTHON to it. 1>&2
exit /b 1

:no_compiler
echo error: a C compiler is missing. Install Visual Studio's C++ tools, or put MinGW-w64's gcc on PATH. 1>&2
exit /b 1
