package emulator

import "bytes"

// maxLineBytes is the size of a Cloud Logging entry. Longer lines are split.
const maxLineBytes = 256 << 10

// lineWriter calls emit for each complete line.
type lineWriter struct {
	emit    func(line string)
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		w.pending = append(w.pending, piece...)
		if line, isComplete := bytes.CutSuffix(w.pending, []byte("\n")); isComplete || len(line) >= maxLineBytes {
			w.emit(string(line))
			w.pending = w.pending[:0]
		}
	}
	return len(p), nil
}
