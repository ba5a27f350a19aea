package settings

// LocalWatermarkSecret signs watermarks in local mode when no secret is set.
// It is public, so anyone can forge them.
const LocalWatermarkSecret = "fnguard-local-watermark"

// LoadWatermarkSecret reads only SDK_WATERMARK_SECRET, in the same way as Load.
func LoadWatermarkSecret(getenv func(name string) string) string {
	return (&reader{getenv: getenv}).readSecret("SDK_WATERMARK_SECRET")
}
